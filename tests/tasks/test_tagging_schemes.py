"""IOB1, IOB2, BIOES, BILOU and BMES give the same entities."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlab.tasks.tagging.spans import mark_entities, spans_of
from tests.helpers import best, metrics

# The letters for an entity's first word, an inner one, its last, and its only one.
SCHEMES = {"IOB1": "IIII", "IOB2": "BIIB", "BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES"}
SENTENCES = [
    [(None, "The"), ("ORG", "United Nations University"), (None, "is in"), ("LOC", "Tokyo")],
    [("LOC", "Paris"), (None, "is far from"), ("LOC", "New York City")],
]
phrases = st.lists(st.tuples(st.sampled_from([None, "PER", "LOC"]), st.integers(1, 4)), max_size=6)


def tags_in(scheme, phrases):
    """A phrase is an entity's kind, or None, and its number of words."""
    first, inner, last, only = SCHEMES[scheme]
    tags = []
    for kind, size in phrases:
        letters = [only] if size == 1 else [first, *inner * (size - 2), last]
        if scheme == "IOB1" and tags and tags[-1][2:] == kind:
            letters[0] = "B"
        tags += [f"{x}-{kind}" if kind else "O" for x in letters]
    return tags


def write(cli, scheme, times=1):
    lines = []
    for sentence in SENTENCES * times:
        words = " ".join(text for _, text in sentence).split()
        tags = tags_in(scheme, [(kind, len(text.split())) for kind, text in sentence])
        lines += [*map(" ".join, zip(words, tags, strict=True)), ". O", ""]
    (cli.folder / f"{scheme}.conll").write_text("\n".join(lines))
    return f"{scheme}.conll"


@given(phrases, st.sampled_from([*SCHEMES]))
def test_any_entities_come_back_from_their_tags(phrases, scheme):
    tags, expected, start = tags_in(scheme, phrases), [], 0
    for kind, size in phrases:
        expected += [(kind, start, start + size)] if kind else []
        start += size
    assert spans_of(tags) == expected and mark_entities(tags) == bool(expected)


@pytest.mark.slow
@pytest.mark.parametrize("learned", ["BMES", "IOB2"])
def test_an_lstm_tagger_is_scored_alike_under_each_scheme(cli, learned):
    files = (f"data.{x}={write(cli, learned, times=8)}" for x in ("train", "validation", "test"))
    flags = "seed=0", "data.batch_size=2", "trainer.max_epochs=12", "model.word_dropout=0"
    run = cli.train("experiment=toy_tagging", "data=files", *files, *flags)
    assert metrics(run)["test/entity_f1"] == 1
    for scheme in SCHEMES:
        test = f"ckpt_path={best(run)}", "data=files", f"data.test={write(cli, scheme)}"
        scores = metrics(cli.evaluate(*test))
        assert (scores["test/entity_f1"], scores["test/support/LOC"]) == (1, 3), scheme
        if (learned, scheme) != ("IOB2", "IOB1"):  # whose tags look alike, and are not rewritten
            assert scores["test/token_acc"] == 1, scheme


@pytest.mark.parametrize("scheme", ["BMES", "IOB1"])
def test_a_hub_bert_that_writes_iob2_is_right_under_another_scheme(cli, hub_model, scheme):
    name = hub_model("dslim/bert-base-NER")
    run = cli.evaluate(f"pretrained={name}", "data=files", f"data.test={write(cli, scheme)}")
    assert metrics(run)["test/entity_f1"] == 1
