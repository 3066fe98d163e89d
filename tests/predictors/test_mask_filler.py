import torch
from hypothesis import given
from hypothesis import strategies as st

from seqlab.tasks.pretraining.mask_filler import MaskFiller
from tests.helpers import best
from tests.tiny_bert import tokenizer

TOKENIZER = tokenizer()


class Echo(torch.nn.Linear):
    """Predicts the token before the mask, though its favourite is [SEP]."""

    def forward(self, ids, mask, segments, positions, wanted):
        assert ids.size(1) <= self.in_features
        logits = 9.0 * torch.nn.functional.one_hot(
            ids.roll(1, dims=1).gather(1, positions)[wanted], 90
        )
        logits[:, [3, 85]] = 10.0  # and 85 is a spare row of the weights
        return logits, None


def filled(texts, window):
    filler = MaskFiller(Echo(window, 1), TOKENIZER, window)
    return [x["prediction"] for x in filler([TOKENIZER.encode(t).ids for t in texts], texts)]


words = st.lists(
    st.sampled_from(["cat", "dog", "dog [MASK]", "cat [MASK]", "Ünknown!"]), max_size=30
)


@given(st.lists(words.map("  ".join), min_size=1, max_size=3), st.integers(4, 40))
def test_every_mask_is_filled_in_any_window_and_the_rest_stays_as_written(texts, window):
    expected = [x.replace("dog [MASK]", "dog dog").replace("cat [MASK]", "cat cat") for x in texts]
    assert filled(texts, window) == expected


def test_a_piece_of_a_word_joins_the_word_before():
    assert TOKENIZER.encode("dogs").tokens[1:-1] == ["dog", "##s"]
    assert filled(["Dogs [MASK]."], 20) == ["Dogss."]


def test_predict_answers_each_line_whatever_its_batch(cli, bert_run):
    short = "The COW moos.  It moos in [MASK] barn[MASK]"
    texts = [short, "No gap  here.", "", "The cow moos. " * 300 + "The cow eats [MASK]."]
    source = f"ckpt_path={best(bert_run)}"
    found, alone = cli.predict(texts, source), cli.predict(texts, source, "batch_size=1")
    assert [len(answer["masks"]) for answer in found] == [2, 0, 0, 1]
    for text, answer, other in zip(texts, found, alone, strict=True):
        expected = text.replace("[MASK]", "{}").format(*(x["token"] for x in answer["masks"]))
        assert answer["prediction"] == other["prediction"] == expected
