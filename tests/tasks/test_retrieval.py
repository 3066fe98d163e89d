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
    ranked = (vectors[0] @ torch.cat(vectors[1:]).T).argsort(descending=True).tolist()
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
    rank = tested[2]["prediction"].index("bee") + 1  # the document with the query's id counts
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
    [("7 cat 1", "unknown query '7'"), ("1 cat x", "score")],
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


MINI = "sentence-transformers/all-MiniLM-L6-v2"
TRIPLES = [
    (
        "how long is a marathon",
        "The race covers 42 kilometres.",
        "How long a marathon is, I forget.",
    ),
    (
        "when does water boil",
        "At sea level that happens at 100 degrees.",
        "When water boils, stir.",
    ),
    (
        "why is the sky blue",
        "Air scatters short wavelengths of sunlight much more than long ones, most of the day.",
        "Blue jeans.",
    ),
]


def assert_scores_are_the_peers(run, model, queries, corpus, relevant):
    from sentence_transformers.sentence_transformer.evaluation import InformationRetrievalEvaluator

    scores = InformationRetrievalEvaluator(queries, corpus, relevant, write_csv=False)(model)
    wanted = [scores[f"{model.similarity_fn_name}_{x}@10"] for x in ("ndcg", "mrr")]
    assert [metrics(run)[f"test/{x}_at_10"] for x in ("ndcg", "mrr")] == pytest.approx(wanted)
    assert wanted[0] < 1


@pytest.mark.slow
def test_negatives_are_ranked_and_a_querys_rows_count_as_one(cli, hub_model):
    peer = pytest.importorskip("sentence_transformers").SentenceTransformer(hub_model(MINI))
    rows = [*TRIPLES, (TRIPLES[0][0], "About 26 miles.", ""), TRIPLES[0]]
    (cli.folder / "triples.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    data = "data=files", "data.test=triples.tsv", "data.header=[query,positive,negative]"
    flags = "task=retrieval", f"pretrained={MINI}", *data, "+data.negative_column=negative"
    run = cli.evaluate(*flags)
    queries, corpus = {x[0]: x[0] for x in rows}, {y: y for x in rows for y in x[1:] if y}
    relevant = {query: {x[1] for x in rows if x[0] == query} for query in queries}
    assert_scores_are_the_peers(run, peer, queries, corpus, relevant)
    assert "The 3 queries of test rank its 7 passages" in (run / "eval.log").read_text()

    path = cli.folder / "triples.tsv"
    path.write_text(path.read_text().replace("Blue jeans", "Red jeans"))
    assert "test split has other rows" in cli.error("eval", *flags, f"hydra.run.dir={run}")


@pytest.mark.slow
@pytest.mark.parametrize("similarity", ["dot", "euclidean", "manhattan"])
def test_a_models_similarity_and_corpus_prompt_are_followed_and_exported(
    cli, hub_model, similarity
):
    load = pytest.importorskip("sentence_transformers").SentenceTransformer
    options = {"similarity_fn_name": similarity, "prompts": {"corpus": "A fact: "}}
    load(modules=[*load(hub_model(MINI))][:2], **options).save(str(cli.folder / "model"))
    rows = [dict(zip(["query", "positive", "negative"], x, strict=True)) for x in TRIPLES]
    run = cli.train(*on_pairs(cli, rows)[:-2], "init_from=model", "optimizer.lr=0")
    cli("export", f"ckpt_path={best(run)}", "output=out")
    original, exported = load(str(cli.folder / "model")), load(str(cli.folder / "out"))
    queries, positives, negatives = map(list, zip(*TRIPLES, strict=True))
    documents = original.encode(positives + negatives, prompt_name="corpus")
    scores = original.similarity(original.encode(queries), documents)
    loss = torch.nn.functional.cross_entropy(scores / 0.05, torch.arange(3))
    assert metrics(run)["test/loss"] == pytest.approx(float(loss), rel=1e-3, abs=1e-2)
    ranked = [[*map(int, x["prediction"])] for x in records(run / "predictions.jsonl")]
    assert ranked == scores.argsort(descending=True).tolist()
    again = exported.encode_query(queries), exported.encode_document(positives + negatives)
    assert_close(exported.similarity(*again), scores, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_trecs_judgements_with_absent_documents_are_scored_as_by_trec_eval(cli, trained):
    data = write_beir(cli.folder / "beir", "")
    qrels = '1 0 cat 1\n1  0  fox 2\n\n2\tQ0\tdog\t0\r\n"owl" "0" "bee" "1"\n'
    (cli.folder / "beir/qrels/test.tsv").write_text(qrels)
    queries = {"1": "cat barn", "2": "dog barn", "owl": f"{SOUNDS['owl']} in the barn."}
    write_rows(
        cli.folder / "beir/queries.jsonl", [{"_id": x, "text": y} for x, y in queries.items()]
    )
    run = cli.evaluate(f"ckpt_path={best(trained(*TOY))}", *data)
    cat, dog, owl = records(run / "predictions.jsonl")
    assert (cat["ndcg_at_10"], cat["recall_at_100"]) == pytest.approx(
        (1 / (2 + 1 / math.log2(3)), 0.5)
    )
    assert (dog["ndcg_at_10"], dog["recall_at_100"], dog["mrr_at_10"]) == (0, 0, 0)
    others = [x for x in owl["prediction"] if x != "owl"]  # which is the query itself
    assert owl["mrr_at_10"] == 1 / (others.index("bee") + 1)
    assert metrics(run)["test/loss"] == pytest.approx((cat["loss"] + owl["loss"]) / 2)
    log = (run / "eval.log").read_text()
    assert "1 of the 4 judgements" in log and "1 of the 3 queries" in log

    write_beir(cli.folder / "beir", "1 fox 1\n")
    assert "judges no document" in cli.error("eval", f"ckpt_path={best(trained(*TOY))}", *data)


@pytest.mark.slow
def test_passages_that_are_objects_are_refused(cli):
    rows = [PAIRS[0], PAIRS[1] | {"positive": [{"title": "a", "text": "b"}]}]
    assert "line 2 has" in (message := cli.error("train", *on_pairs(cli, rows)))
    assert "text is needed" in message
