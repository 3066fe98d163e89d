"""adapter=lora, on our models and on transformers', from training to both kinds of export."""

import copy
import shutil

import pytest
import torch
from torch.testing import assert_close

import seqlab
from seqlab.weights.checkpoint import read_checkpoint
from tests.conftest import SMALL
from tests.helpers import ONE_STEP, assert_same_gradients, best, last, metrics, records, stored
from tests.processes import launch
from tests.tiny_chat import transformers, write_chat_model

peft = pytest.importorskip("peft")
pytestmark = pytest.mark.slow

LORA = "adapter=lora", "optimizer.lr=0.02", "search.max_length=6", "schedule=constant"
IDS = torch.tensor([[5, 9, 7, 3, 1]])
EXPORTED = {
    "gpt": "AutoModelForCausalLM",
    "hf_causal": "AutoModelForCausalLM",  # GPT-2, whose matrices are transposed
    "t5": "AutoModelForSeq2SeqLM",  # ours has one matrix for queries, keys and values
    "bert_classifier": "AutoModelForSequenceClassification",
}
OTHERS = ["bow", "lstm", "transformer", "bert", "modern_tagger", "hf_spans", "hf_encoder"]


@pytest.mark.parametrize("is_training", [True, False])
def test_a_layer_whose_weight_is_read_directly_has_its_adapter(is_training):
    from seqlab.nn.lora import Lora

    plain = torch.nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
    adapted, inputs = copy.deepcopy(plain), torch.randn(2, 3, 8)
    Lora().insert(adapted, fresh=None)
    trained = [x for x in adapted.parameters() if x.requires_grad]
    for parameter in trained:
        torch.nn.init.normal_(parameter, std=0.3)
    for name, change in Lora().changes(adapted):
        plain.get_parameter(name).data += change
    with torch.set_grad_enabled(is_training):
        outputs = adapted.train(is_training)(inputs)
        assert_close(outputs, plain.train(is_training)(inputs))
    if is_training:
        assert all(x.any() for x in torch.autograd.grad(outputs[..., 0].sum(), trained))


def base_and_tuned(trained, model):
    base = trained(f"model={model}", *SMALL, "search.max_length=6")
    return base, trained(f"model={model}", *SMALL, *LORA, f"init_from={best(base)}")


def logits(model):
    decoder = {"decoder_input_ids": IDS} if model.config.is_encoder_decoder else {}
    return model.eval()(input_ids=IDS, **decoder).logits


@pytest.mark.parametrize("model", [*EXPORTED, *OTHERS])
def test_a_checkpoint_holds_what_was_trained_and_merging_changes_no_score(cli, trained, model):
    base, run = base_and_tuned(trained, model)
    weights, head = stored(run)["state_dict"], getattr(seqlab.load(base).model, "label_head", ())
    changed = [x for name, x in weights.items() if ".lora_B." in name]
    assert changed and all(x.any() for x in changed)
    assert all(".lora_" in x or x.removeprefix("model.").startswith(tuple(head)) for x in weights)
    assert metrics(run)["test/loss"] != metrics(base)["test/loss"]

    again = cli.evaluate(f"ckpt_path={best(run)}")
    merged = cli.train(
        f"model={model}", *SMALL, *LORA[1:], f"init_from={best(run)}", "optimizer.lr=0"
    )
    for other in again, merged:
        assert metrics(other)["test/loss"] == pytest.approx(metrics(run)["test/loss"], rel=1e-4)
    written = [records(x / "predictions.jsonl") for x in (run, merged)]
    assert [x.get("prediction") for x in written[0]] == [x.get("prediction") for x in written[1]]


@pytest.mark.parametrize("model", EXPORTED)
def test_the_merged_export_equals_the_base_with_the_adapter_that_peft_loads(cli, trained, model):
    base, run = base_and_tuned(trained, model)
    cli("export", f"ckpt_path={best(base)}", "output=base")
    cli("export", f"ckpt_path={best(run)}", "output=merged")
    cli("export", f"ckpt_path={best(run)}", "output=adapter", "merge=false")
    load = getattr(transformers, EXPORTED[model]).from_pretrained
    wanted, theirs = logits(load(cli.folder / "merged")), load(cli.folder / "base")
    assert (logits(theirs) - wanted).abs().max() > 0.01
    theirs = peft.PeftModel.from_pretrained(theirs, cli.folder / "adapter")
    assert_close(logits(theirs), wanted, rtol=1e-4, atol=1e-4)


def test_a_changed_or_missing_base_is_an_error_and_a_moved_one_can_be_named(cli):
    folder = write_chat_model(cli.folder / "base")
    flags = "adapter.target_modules=[q_proj,v_proj]", "adapter.r=2", "adapter.alpha=8"
    run = cli.train_briefly("model=hf_causal", "init_from=base", *LORA, *flags)
    assert sum(x.numel() for x in read_checkpoint(best(run)).weights.values()) == 2 * 2 * 2 * 32
    wanted = cli.predict(["the cat"], f"ckpt_path={best(run)}")

    shutil.move(folder, cli.folder / "moved")
    assert f"started from, {folder}" in cli.error("eval", f"ckpt_path={best(run)}")
    write_chat_model(folder, seed=1)
    resume = f"ckpt_path={last(run)}", "trainer.max_epochs=2"
    assert "has other weights" in cli.error("train", *resume)
    assert cli.predict(["the cat"], f"ckpt_path={best(run)}", "base_path=moved") == wanted
    assert stored(cli.train(*resume, "base_path=moved"), "last")["epoch"] > 0
    assert "cannot change" in cli.error("train", *resume, "adapter.alpha=4")


def test_a_hub_base_is_known_by_its_commit_and_a_new_head_is_trained(cli, hub_model):
    name = hub_model("sentence-transformers/all-MiniLM-L6-v2")
    run = cli.train_briefly("model=bert_classifier", f"init_from={name}", *LORA)
    checkpoint = read_checkpoint(best(run))
    assert (checkpoint.blueprint.base["name"], len(checkpoint.blueprint.base["revision"])) == (
        name,
        40,
    )
    assert "classifier.weight" in checkpoint.weights and best(run).stat().st_size < 10e6
    tested = records(run / "predictions.jsonl")[0]
    (answer,) = cli.predict([tested["text"]], f"ckpt_path={best(run)}")
    assert answer["probabilities"] == pytest.approx(tested["probabilities"], abs=1e-4)


def test_averaged_adapters_resume_exactly_and_store_no_base(cli, trained):
    start = f"init_from={best(base_and_tuned(trained, 'gpt')[0])}"
    flags = "model=gpt", *SMALL, *LORA, start, "callbacks=averaging", "adapter.dropout=0.1"
    whole, half = cli.train(*flags, "trainer.max_epochs=2"), cli.train(*flags)
    resumed = cli.train(f"ckpt_path={last(half)}", "trainer.max_epochs=2")
    for key in "state_dict", "current_model_state":
        assert all(".lora_" in name for name in stored(resumed, "last")[key])
        assert_close(stored(resumed, "last")[key], stored(whole, "last")[key], rtol=0, atol=0)


def test_a_target_that_is_no_layer_is_refused_with_those_that_are(cli):
    message = cli.error("train", "model=gpt", *SMALL, *LORA, "adapter.target_modules=[query,head]")
    assert "asks for head" in message and "query, key, value" in message


def test_sharded_adapters_have_the_gradients_of_one_process(cli, trained):
    start = f"init_from={best(base_and_tuned(trained, 'gpt')[0])}"
    flags = "model=gpt", *SMALL, "adapter=lora", start, "data.batch_size=2", *ONE_STEP
    sharded = "trainer=fsdp", "trainer.accelerator=cpu", "trainer.devices=2", "hydra.run.dir=two"
    assert launch(cli.folder, *flags, *sharded, ranks=2) == [0, 0]
    one = cli.train(*flags, "trainer.accumulate_grad_batches=2")
    assert_same_gradients(cli.folder / "two", one)
    assert stored(cli.folder / "two")["state_dict"].keys() == stored(one)["state_dict"].keys()


def test_a_layer_that_is_as_wide_as_the_vocabulary_gets_an_adapter_too():
    from seqlab.nn.lora import Lora  # which needs peft

    def adapted(vocab_size):
        config = transformers.LlamaConfig(
            vocab_size=vocab_size, hidden_size=8, intermediate_size=32, num_attention_heads=2
        )
        Lora().insert(model := transformers.LlamaForCausalLM(config), fresh=())
        return list(model.state_dict())

    assert adapted(32) == adapted(33)
    assert not any("lm_head" in name for name in adapted(32))
