import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score
from torch.testing import assert_close

import seqlab
from seqlab.tasks.retrieval.ranking import ranking_scores
from tests.helpers import (
    DDP,
    ONE_STEP,
    SOUNDS,
    assert_same_gradients,
    best,
    logged,
    metrics,
    records,
    write_beir,
    write_rows,
)
from tests.processes import launch

pytest.importorskip("transformers")

TOY = "experiment=toy_retrieval", "seed=0"
NO_DROPOUT = [f"+model.config_overrides.{x}_dropout_prob=0" for x in ("hidden", "attention_probs")]
PAIRS = [
    {"query": f"the {x}", "positive": f"It {y}.", "negative": [f"No {x}."] * (i % 2)}
    for i, (x, y) in enumerate(SOUNDS.items())
]


def on_pairs(cli, rows=PAIRS):
    path = write_rows(cli.folder / "pairs.jsonl", rows)
    files = (f"data.{split}={path}" for split in ("train", "validation", "test"))
    step = *ONE_STEP, "trainer.log_every_n_steps=1", *NO_DROPOUT
    return "model=hf_encoder", "data=files", *files, "+data.negative_column=negative", *step


@given(st.lists(st.integers(0, 3), min_size=2, max_size=120).filter(any))
def test_ndcg_is_scikit_learns_and_recall_and_mrr_count_ranks(gains):
    ranked = [str(i) for i in range(len(gains))]
    scores = ranking_scores(["own", *ranked], {"own": None} | dict(zip(ranked, gains, strict=True)))
    first = [x > 0 for x in gains].index(True) + 1
    assert scores == pytest.approx(
        {
            "ndcg_at_10": ndcg_score([gains], [range(len(gains), 0, -1)], k=10),
            "recall_at_100": sum(map(bool, gains[:100])) / sum(map(bool, gains)),
            "mrr_at_10": 1 / first if first <= 10 else 0,
        }
    )


@pytest.mark.slow
def test_the_export_embeds_ranks_and_has_the_loss_as_in_sentence_transformers(cli):
    peer = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

    rows = [x | {"negative": f"No {x['query']}, or any such thing."} for x in PAIRS]
    prefixes = "task.query_prefix=no such ", "task.passage_prefix=any thing ", "max_source_length=9"
    run = cli.train(*on_pairs(cli, rows), *prefixes, "optimizer.lr=0")
    cli("export", f"ckpt_path={best(run)}", "output=out")
    theirs = peer.SentenceTransformer(str(cli.folder / "out"), device="cpu")
    queries, positives, negatives = ([x[key] for x in rows] for key in rows[0])
    vectors = [theirs.encode_query(queries, convert_to_tensor=True)]
    vectors += [theirs.encode_document(x, convert_to_tensor=True) for x in (positives, negatives)]
    ours = torch.tensor([x["prediction"] for x in seqlab.load(run).predict(queries)])
    assert_close(ours, vectors[0], rtol=0, atol=1e-5)
    ranked = (vectors[0] @ vectors[1].T).argsort(descending=True).tolist()
    assert [[*map(int, x["prediction"])] for x in records(run / "predictions.jsonl")] == ranked
    loss = MultipleNegativesRankingLoss(theirs).compute_loss_from_embeddings(vectors, None)
    assert logged(run, "train/loss") == pytest.approx([float(loss)], abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "rows",
    [
        [{"query": x, "positive": "It purrs.", "negative": []} for x in SOUNDS],
        [{"query": "the cat", "positive": x, "negative": "purrs"} for x in SOUNDS.values()],
        [{"query": "the cat", "positive": [*SOUNDS.values()], "negative": []}],
    ],
    ids=["one passage", "one query", "one row"],
)
def test_a_passage_that_is_relevant_to_a_query_is_never_its_negative(cli, rows):
    assert logged(cli.train(*on_pairs(cli, rows)), "train/loss") == [0]


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [3, 5], ids=["unequal batches", "a rank without a batch"])
def test_two_ranks_share_their_negatives_and_give_the_gradient_of_one(cli, batch_size):
    recipe = on_pairs(cli)
    flags = f"data.batch_size={batch_size}", "hydra.run.dir=two"
    assert launch(cli.folder, *recipe, *DDP, *flags, ranks=2) == [0, 0]
    one = cli.train(*recipe)
    assert_same_gradients(cli.folder / "two", one)
    assert metrics(cli.folder / "two") == pytest.approx(metrics(one), abs=1e-4)


@pytest.mark.slow
def test_a_beir_folder_is_ranked_whole_in_scoring_and_in_prediction(cli, trained):
    model = f"ckpt_path={best(trained(*TOY))}"
    data = write_beir(cli.folder / "beir", "1 cat 2\n1 cow 0\n2 dog 1\nowl bee 1\n")
    run = cli.evaluate(model, *data)
    tested = records(run / "predictions.jsonl")
    assert [x["prediction"][0] for x in tested] == ["cat", "dog", "owl"]
    rank = tested[2]["prediction"].index("bee")  # from 0, since the query's own id does not count
    assert metrics(run)["test/ndcg_at_10"] == pytest.approx((2 + 1 / math.log2(rank + 1)) / 3)
    answers = cli.predict([x["text"] for x in tested], model, "+task.corpus=beir/corpus.jsonl")
    assert [x["prediction"] for x in answers] == [x["prediction"] for x in tested]

    with (cli.folder / "beir/corpus.jsonl").open("a") as corpus:
        corpus.write('{"_id": "new", "text": "It purrs for fish in the barn."}\n')
    assert "its corpus split has other rows" in cli.error(
        "eval", model, *data, f"hydra.run.dir={run}"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "cause"),
    [("1 fox 1", "unknown document 'fox'"), ("7 cat 1", "unknown query '7'"), ("1 cat x", "score")],
)
def test_a_bad_judgement_is_reported_with_its_file_and_line(cli, trained, line, cause):
    data = write_beir(cli.folder / "beir", f"1 cat 1\n{line}\n")
    message = cli.error("eval", f"ckpt_path={best(trained(*TOY))}", *data)
    assert "test.tsv, line 3" in message and cause in message


@pytest.mark.slow
def test_the_corpus_is_embedded_again_once_the_weights_have_changed(cli):
    run = cli.train_briefly(*TOY, "test_before=true", "data.eval_size=30", "trainer.max_epochs=3")
    again = metrics(cli.evaluate(f"ckpt_path={best(run)}"))
    assert again["test/loss"] == pytest.approx(metrics(run)["test/loss"])
    assert again["test/loss"] < metrics(run)["before/loss"]
