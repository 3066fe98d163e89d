import json
import math

import pytest
import torch
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

import seqlab
from seqlab.tasks.language_model import LanguageModel
from seqlab.tasks.language_model.documents import Layout, PackedWindows
from tests.helpers import best, from_stored, metrics, records, slow_but_the_first

transformers = pytest.importorskip("transformers")

END = 1
texts = st.lists(st.integers(3, 99), max_size=25)
layouts = st.builds(
    Layout,
    st.sampled_from([[END], [2]]),
    st.just([END]),
    st.just(END),
    st.integers(1, 9),
    st.just(True),
)


@pytest.fixture
def gpt_run(trained):
    return trained("experiment=toy_gpt", "seed=0", "data.eval_size=20")


@given(st.lists(texts, min_size=1, max_size=6), layouts)
def test_packing_trains_on_each_token_once_without_padding(documents, layout):
    rows = Dataset.from_dict({"source_ids": documents, "source_length": [*map(len, documents)]})
    windows = PackedWindows(rows, layout)
    found = [windows[0, i] for i in range(len(windows))]
    batch = LanguageModel.windows(found, layout, has_targets=False)
    start = [x for x in layout.start if x != END]
    assert batch.gold.tolist() == [x for ids in documents for x in (*start, *ids, END)]
    assert batch.ids[batch.wanted].tolist() == [END, *batch.gold.tolist()[:-1]]
    assert batch.wanted[:-1].all() and batch.ids.size(1) <= layout.window


@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=4), layouts, st.booleans())
def test_each_token_of_a_target_or_document_is_scored_once(pairs, layout, has_targets):
    rows = [{"source_ids": x, "source_bytes": 1} for x, _ in pairs]
    rows = (
        [x | {"target_ids": y} for x, (_, y) in zip(rows, pairs, strict=True)]
        if has_targets
        else rows
    )
    batch = LanguageModel.windows(rows, layout, has_targets)
    owners = batch.owners[:, None].expand_as(batch.wanted)[batch.wanted]
    for number, (text, target) in enumerate(pairs):
        assert batch.gold[owners == number].tolist() == [*(target if has_targets else text), END]
        whole = [*layout.start, *text, *[END, *target] * has_targets]
        if len(whole) <= layout.window:
            assert batch.ids[batch.owners == number, : len(whole)].tolist() == [whole]
    assert batch.ids.size(1) <= layout.window


def their_totals(name, documents):
    """Each document after the start token and before the end token: nats, and tokens."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    nats = tokens = 0
    for text in documents:
        own = tokenizer(text, add_special_tokens=False).input_ids
        ids = torch.tensor([[model.config.bos_token_id, *own, model.config.eos_token_id]])
        nats, tokens = (
            nats + model(ids, labels=ids).loss.item() * (len(own) + 1),
            tokens + len(own) + 1,
        )
    return nats, tokens


def their_continuations(name, prompts, **options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    inputs = tokenizer(prompts, return_tensors="pt", padding=True)
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    rows = model.generate(**inputs, **options)[:, inputs.input_ids.size(1) :]
    return tokenizer.batch_decode(rows, skip_special_tokens=True)


def test_the_gpt_learns_and_goes_on_with_a_story(cli, gpt_run):
    scores, rows = metrics(gpt_run), records(gpt_run / "predictions.jsonl")
    assert scores["test/bits_per_byte"] < 0.3
    assert [x["bytes"] for x in rows] == [len(x["text"].encode()) for x in rows]
    for name in "loss", "perplexity", "bits_per_byte":
        reported = from_stored(rows, name)
        assert reported == pytest.approx(scores[f"test/{name}"])
    (answer,) = cli.predict(["The owl hoots. A hungry owl hoots for"], f"ckpt_path={best(gpt_run)}")
    assert answer["prediction"].startswith(" mice.")
    flags = f"ckpt_path={best(gpt_run)}", "search.max_new_tokens=60"
    assert "search.max_new_tokens=48 or less" in cli.error("eval", *flags)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["gpt", "hf_causal"])
def test_an_export_scores_and_writes_alike_in_transformers_and_comes_back(cli, model):
    flags = "data.train_size=600", "data.batch_size=2", "search.max_new_tokens=12"
    run, folder = cli.train_briefly(f"model={model}", *flags), cli.folder / "exported"
    cli("export", f"ckpt_path={best(run)}", f"output={folder}")
    documents = [x["text"] for x in records(run / "predictions.jsonl")]
    nats, tokens = their_totals(folder, documents)
    assert metrics(run)["test/perplexity"] == pytest.approx(math.exp(nats / tokens), rel=1e-5)
    prompts = ["The cat", "It barks in the barn. The dog", "A"]
    for beams in 1, 3:
        expected = their_continuations(folder, prompts, num_beams=beams)
        for source in run, folder:
            found = seqlab.load(source, num_beams=beams).predict(prompts)
            assert [x["prediction"] for x in found] == expected


@pytest.mark.parametrize("model", slow_but_the_first(["gpt", "hf_causal"]))
def test_with_a_target_only_that_is_scored(cli, model):
    rows = [{"ask": f"Say {x}", "input": "now" * (x < "c"), "output": f"{x}!"} for x in "abcd"]
    (cli.folder / "a.json").write_text(json.dumps(rows))
    flags = ["data=files", *(f"data.{x}=a.json" for x in ("train", "validation", "test"))]
    flags += "data.text_column=ask", "data.pair_column=input", "data.target_column=output"
    flags += "task.metrics=[exact_match]", "search.max_new_tokens=5", "trainer.max_epochs=60"
    run = cli.train(f"model={model}", *flags, "seed=0", "trainer.check_val_every_n_epoch=60")
    assert metrics(run)["test/exact_match"] == 1
    assert [(x["tokens"], x["bytes"]) for x in records(run / "predictions.jsonl")] == [(3, 2)] * 4
    assert seqlab.load(run).predict([("Say b", "now")])[0]["prediction"] == "b!"


def test_a_gpt_reads_plain_text_and_scores_a_document_longer_than_its_window(cli):
    (cli.folder / "a.txt").write_text("".join(f"Größe {i} " * 40 + "\n" for i in [0, 1] * 2))
    flags = "data=files", "data.train=a.txt", "data.test=a.txt", "max_source_length=16"
    run = cli.train("model=gpt", *flags, "trainer.max_epochs=1")
    assert [(x["tokens"], x["bytes"]) for x in records(run / "predictions.jsonl")] == [
        (82, 400)
    ] * 4
    alone = metrics(cli.evaluate(f"ckpt_path={best(run)}", "data.batch_size=1"))
    assert alone["test/loss"] == pytest.approx(metrics(run)["test/loss"], rel=1e-6)


PROMPTS = ["Hi", "The meaning of life is", "In 1969, two men walked on the moon. They were"]


def test_the_perplexity_of_distilgpt2_under_the_hf_causal_adapter(cli, hub_model):
    name, documents = hub_model("distilbert/distilgpt2"), [*PROMPTS, "Größe  😀 " * 60]
    (cli.folder / "a.txt").write_text("\n".join(documents), encoding="utf-8")
    scores = metrics(cli.evaluate(f"pretrained={name}", "data=files", "data.test=a.txt"))
    (nats, tokens), size = their_totals(name, documents), len("".join(documents).encode())
    assert scores["test/perplexity"] == pytest.approx(math.exp(nats / tokens), abs=1e-4)
    assert scores["test/bits_per_byte"] == pytest.approx(nats / math.log(2) / size, abs=1e-5)


@pytest.mark.parametrize("options", [{}, {"num_beams": 4}, {"num_beams": 3, "length_penalty": 2.0}])
def test_the_tokens_of_distilgpt2_under_the_hf_causal_adapter(hub_model, options):
    name, options = hub_model("distilbert/distilgpt2"), options | {"max_new_tokens": 20}
    found = [x["prediction"] for x in seqlab.load(name, **options).predict(PROMPTS)]
    assert found == their_continuations(name, PROMPTS, **options)
    # transformers would count a batch's padding among the tokens that have occurred.
    options |= {"repetition_penalty": 1.3, "no_repeat_ngram_size": 2}
    found = [x["prediction"] for x in seqlab.load(name, **options).predict(PROMPTS)]
    assert found == [their_continuations(name, [x], **options)[0] for x in PROMPTS]


@pytest.mark.parametrize(
    "option", [{}, {"temperature": 0.7}, {"top_k": 5}, {"top_p": 0.8}, {"repetition_penalty": 1.5}]
)
def test_the_distribution_of_distilgpt2_under_the_hf_causal_adapter(hub_model, monkeypatch, option):
    name, options = hub_model("distilbert/distilgpt2"), {"top_k": 0, "max_new_tokens": 1} | option
    drawn_from = []
    monkeypatch.setattr(
        "seqlab.search.sampling.Noise.draw",
        lambda _, x, texts, count: drawn_from.append(x) or x.topk(count).indices,
    )
    seqlab.load(name, do_sample=True, **options).predict(PROMPTS[1:2])
    inputs = transformers.AutoTokenizer.from_pretrained(name)(PROMPTS[1], return_tensors="pt")
    theirs = transformers.AutoModelForCausalLM.from_pretrained(name).generate(
        **inputs, do_sample=True, output_scores=True, return_dict_in_generate=True, **options
    )
    torch.testing.assert_close(drawn_from[0].softmax(-1), theirs.scores[0].softmax(-1))


def test_fine_tuning_distilgpt2_under_the_hf_causal_adapter(cli, hub_model):
    flags = f"init_from={hub_model('distilbert/distilgpt2')}", "max_source_length=64"
    flags += "data.batch_size=4", "trainer.max_steps=4", "optimizer.lr=1e-4", "test_before=true"
    scores = metrics(cli.train_briefly("model=hf_causal", *flags))
    assert scores["test/loss"] < scores["before/loss"] < 5


CODE = "".join(f"{' ' * (i % 5 * 4)}x = {i % 3}\tif a:\N{NBSP}e\u0301 \n" for i in range(30))


@pytest.mark.slow
def test_the_default_tokenizer_of_a_gpt_loses_nothing(cli):
    (cli.folder / "a.txt").write_text(CODE, encoding="utf-8")
    flags = "model=gpt", "data=files", "data.train=a.txt", "data.test=a.txt", "trainer.max_epochs=1"
    tokenizer = seqlab.load(cli.train(*flags)).preprocessor.tokenizer

    @given(st.text() | st.sampled_from(CODE.splitlines()))
    def check(text):
        assert tokenizer.decode(tokenizer.encode(text, add_special_tokens=False).ids) == text

    check()


@pytest.mark.slow
@pytest.mark.parametrize("tokenizer", ["bpe", "word"])
def test_indentation_is_never_free_in_the_bits_per_byte_of_a_gpt(cli, tokenizer):
    lines = [f"x = {i % 3} return y" for i in range(20)]
    for name, indent in ("plain", ""), ("indented", " " * 12):
        (cli.folder / f"{name}.txt").write_text("".join(f"{indent}{x}\n" for x in lines))
    flags = "data.train=plain.txt", "data.test=plain.txt", "+data.tests.indented=indented.txt"
    flags += f"tokenizer={tokenizer}", "trainer.max_epochs=30", "trainer.check_val_every_n_epoch=30"
    scores = metrics(cli.train("model=gpt", "data=files", "seed=0", *flags))
    assert scores["test_indented/bits_per_byte"] >= scores["test/bits_per_byte"] - 1e-6
