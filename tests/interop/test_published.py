"""A hub model is used as its makers published it, and is exported as it came."""

import json

import pytest
import torch
from torch.testing import assert_close

import seqlab
from tests.helpers import best, edit_json, metrics, stored

transformers = pytest.importorskip("transformers")

CHAT = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi!"}]
PAIRS = [
    ("How many people live in Berlin?", "Berlin has a population of 3,520,031."),
    ("How many people live in Berlin?", "New York is famous for its museums. " * 90),
    ("Why?", ""),
]
ONE_STEP = "trainer.max_steps=1", "data.batch_size=2", "data.eval_size=2", "test=false"
ONE_STEP += "max_source_length=32", "search.max_new_tokens=3", "optimizer=sgd"
MODELS = [
    pytest.param("hf_causal", "HuggingFaceTB/SmolLM2-135M-Instruct", id="with a chat template"),
    pytest.param("hf_causal", "distilbert/distilgpt2", id="without a chat template"),
    pytest.param("t5", "google-t5/t5-small", id="an encoder and a decoder"),
    pytest.param("bert_classifier", "sentence-transformers/all-MiniLM-L6-v2", id="an encoder"),
]


def as_transformers_reads(name, generates):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    found = {
        "ids": dict(tokenizer("Once upon a time, in Zürich")),
        "limit": tokenizer.model_max_length,
    }
    found["special"] = tokenizer.special_tokens_map
    if tokenizer.chat_template:
        found["chat"] = tokenizer.apply_chat_template(CHAT, tokenize=False)
        found["chat ids"] = dict(tokenizer.apply_chat_template(CHAT, add_generation_prompt=True))
    if generates:
        found["generation"] = transformers.GenerationConfig.from_pretrained(name).to_dict()
    return found


@pytest.mark.parametrize(("model", "name"), MODELS)
def test_an_export_has_the_tokenizer_and_generation_settings_of_the_original(
    cli, hub_model, model, name
):
    run = cli.train_briefly(f"model={model}", f"init_from={hub_model(name)}", *ONE_STEP)
    cli("export", f"ckpt_path={best(run)}", "output=exported")
    generates = not model.endswith("classifier")
    ours, theirs = (as_transformers_reads(x, generates) for x in (cli.folder / "exported", name))
    assert ours == theirs and ("chat" in ours) == name.endswith("Instruct")
    if generates:
        cli("export", f"ckpt_path={best(run)}", "output=searching", "with_search=true")
        settings = transformers.GenerationConfig.from_pretrained(cli.folder / "searching")
        assert settings.max_new_tokens == 3


def test_a_tuned_bert_embeds_alike_in_sentence_transformers(cli, hub_model):
    library = pytest.importorskip("sentence_transformers")
    start = f"init_from={hub_model('sentence-transformers/all-MiniLM-L6-v2')}"
    run = cli.train_briefly("model=bert_classifier", start, "trainer.max_steps=1")
    cli("export", f"ckpt_path={best(run)}", "output=exported")
    texts = [text for _, text in PAIRS]
    theirs = library.SentenceTransformer(str(cli.folder / "exported"))
    expected = theirs.encode(texts, convert_to_tensor=True).cpu()
    assert_close(seqlab.load(run).embed(texts), expected, rtol=0, atol=1e-5)
    assert_close(expected.norm(dim=1), torch.ones(3))


def test_a_bert_with_one_output_gives_the_scores_of_transformers(cli, hub_model):
    name = hub_model("cross-encoder/ms-marco-MiniLM-L6-v2")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    firsts, seconds = map(list, zip(*PAIRS, strict=True))
    inputs = tokenizer(firsts, seconds, padding=True, truncation=True, return_tensors="pt")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    expected = model(**inputs).logits[:, 0].tolist()
    found = [x["prediction"] for x in seqlab.load(name).predict(PAIRS)]
    assert found == pytest.approx(expected, abs=1e-4)

    rows = [{"text": x, "pair": y, "label": z} for (x, y), z in zip(PAIRS, expected, strict=True)]
    (cli.folder / "a.json").write_text(json.dumps(rows))
    files = "data=files", "data.test=a.json", "data.pair_column=pair"
    assert metrics(cli.evaluate(f"pretrained={name}", *files))["test/mse"] < 1e-8


SPAN_MODEL = """
from torch import nn
from seqlab.models.hf import HfEncoder

class Spans(HfEncoder):
    def __init__(self, **options):
        super().__init__(**options)
        self.qa_outputs = nn.Linear(self.width, 2)

    def forward(self, ids, lengths):
        return self.qa_outputs(self.encode(ids, lengths)[0])[:, 0]
"""


def test_a_head_of_the_same_name_is_loaded_through_the_adapter(cli, hub_model):
    name = hub_model("distilbert/distilbert-base-cased-distilled-squad")
    (cli.folder / "my").mkdir()
    (cli.folder / "my" / "span_model.py").write_text(SPAN_MODEL)
    (cli.folder / "a.csv").write_text("text,label\n" + "a,x\nb,y\n" * 2)
    flags = "model=hf_classifier", "model._target_=span_model.Spans", f"init_from={name}"
    flags += "data=files", "data.train=a.csv", "optimizer.lr=0", "trainer.max_epochs=1"
    weights = stored(cli.train("--config-dir", "my", *flags))["state_dict"]
    theirs = transformers.AutoModelForQuestionAnswering.from_pretrained(name).qa_outputs
    assert torch.equal(weights["model.qa_outputs.weight"], theirs.weight)


@pytest.fixture
def hf_causal_folder(tmp_path, hub_model):
    """distilgpt2, for which a full stop and a comma end a text too."""
    name = hub_model("distilbert/distilgpt2")
    transformers.AutoModelForCausalLM.from_pretrained(name).save_pretrained(tmp_path / "theirs")
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(tmp_path / "theirs")
    edit_json(tmp_path / "theirs/generation_config.json", eos_token_id=[50256, 13, 11])
    return tmp_path / "theirs"


def test_a_hf_causal_model_ends_at_any_of_its_end_tokens(cli, hf_causal_folder):
    prompt, folder = "The meaning of life is", hf_causal_folder
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(prompt, return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    run = cli.train_briefly("model=hf_causal", f"init_from={folder}", *ONE_STEP, "optimizer.lr=0")
    for options in {"max_new_tokens": 40}, {"max_new_tokens": 40, "num_beams": 3}:
        *written, end = model.generate(**inputs, **options)[0, inputs.input_ids.size(1) :].tolist()
        assert end in (11, 13)
        for source in folder, run:
            (answer,) = seqlab.load(source, **options).predict([prompt])
            assert answer["prediction"] == tokenizer.decode(written)


def test_a_hf_causal_model_with_an_option_that_the_search_lacks_is_refused(cli, hf_causal_folder):
    edit_json(hf_causal_folder / "generation_config.json", suppress_tokens=[262])
    (cli.folder / "in.txt").write_text("Once\n")
    flags = f"pretrained={hf_causal_folder}", "input=in.txt", "output=out.jsonl"
    assert "suppress_tokens" in cli.error("predict", *flags)
    assert cli.predict(["Once"], flags[0], "search.unsupported=null", "search.max_new_tokens=2")
