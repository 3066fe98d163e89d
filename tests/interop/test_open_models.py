"""Tiny random models in the layouts of Qwen3, Llama 3, Gemma 3 and Phi-3, in and out."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from torch.testing import assert_close

import seqlab
from seqlab.interop.tokenizer import read_tokenizer
from seqlab.models.hf import HfClassifier
from seqlab.models.hf_causal import HfCausal
from seqlab.nn.sequences import pad
from seqlab.search.beam import beam_search
from seqlab.search.options import SearchOptions
from tests.helpers import DDP, best, conversation, metrics, records, write_rows
from tests.processes import launch

transformers, peft = pytest.importorskip("transformers"), pytest.importorskip("peft")

pytestmark = pytest.mark.slow

SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "head_dim": 16}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 256}
SIZES |= {"initializer_range": 0.2, "pad_token_id": None}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "patch_size": 4}
VISION |= {"num_attention_heads": 1, "image_size": 8}
# A base model's end token first, and then the one that ends a turn.
SPECIAL = {
    "qwen3": ["<|endoftext|>", "<|im_end|>", "<|im_start|>"],
    "llama3_2": ["<|end_of_text|>", "<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"],
    "gemma3": ["<eos>", "<end_of_turn>", "<start_of_turn>"],
}
CHAT = conversation("Cats?", "Fish.", "Dogs?", "Bones.")


def write_model(folder, family, dtype=torch.float32):
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    special = [*SPECIAL[family], "<bos>"]
    backend = Tokenizer(models.BPE({x: i for i, x in enumerate(special + letters)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(special)
    backend.add_tokens(["<think>", "</think>"])
    start = [("<bos>", len(special) - 1)]
    backend.post_processor = processors.TemplateProcessing("<bos> $A", special_tokens=start)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<bos>", eos_token=special[0]
    )
    templates = Path(pytest.importorskip("trl").__file__).parent / "chat_templates"
    tokenizer.chat_template = (templates / f"{family}.jinja").read_text()
    tokenizer.save_pretrained(folder)

    ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": 0}
    text = SIZES | ids | {"vocab_size": len(tokenizer)}
    config = {
        "qwen3": lambda: transformers.Qwen3Config(**text),
        "llama3_2": lambda: transformers.LlamaConfig(**text | {"eos_token_id": [0, 3]}),
        "gemma3": lambda: transformers.Gemma3Config(
            text_config=text,
            vision_config=VISION,
            mm_tokens_per_image=4,
            initializer_range=0.2,
            **ids,
        ),
    }[family]()
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).save_pretrained(folder)
    return folder


def chats(cli):
    path = write_rows(cli.folder / "chats.jsonl", [{"messages": CHAT}] * 2)
    files = (f"data.{split}={path}" for split in ("train", "validation", "test"))
    start = "model=hf_causal", f"init_from={cli.folder / 'base'}", "seed=0"
    return *start, "data=files", "data.messages_column=messages", *files, "search.max_new_tokens=16"


def our_logits(source, ids):
    return seqlab.load(source).model(ids, torch.ones_like(ids, dtype=torch.bool))


@pytest.mark.parametrize("family", SPECIAL)
def test_a_tuned_adapter_has_the_same_logits_and_stops_in_transformers_and_peft(cli, family):
    write_model(cli.folder / "base", family)
    steps = "trainer.max_epochs=80", "trainer.check_val_every_n_epoch=80", "optimizer.lr=0.02"
    run = cli.train(*chats(cli), "adapter=lora", *steps)
    assert records(run / "predictions.jsonl")[0]["prediction"] == "Bones."
    cli("export", f"ckpt_path={best(run)}", "output=whole")
    cli("export", f"ckpt_path={best(run)}", "output=adapter", "merge=false")

    loaders = {"whole": transformers.AutoModelForCausalLM, "adapter": peft.AutoPeftModelForCausalLM}
    for name, loader in loaders.items():
        folder = cli.folder / name
        model, tokenizer = (
            loader.from_pretrained(folder),
            transformers.AutoTokenizer.from_pretrained(folder),
        )
        options = {
            "add_generation_prompt": True,
            "date_string": "26 Jul 2024",
            "return_tensors": "pt",
        }
        ids = tokenizer.apply_chat_template(CHAT[:3], **options).input_ids
        for ours in run, folder:
            assert_close(our_logits(ours, ids), model(input_ids=ids).logits[0], rtol=0, atol=2e-3)
        # peft takes the generation settings from the base.
        given = {"generation_config": transformers.GenerationConfig.from_pretrained(folder)}
        written = model.generate(
            input_ids=ids, max_new_tokens=40, **given if name == "adapter" else {}
        )
        assert tokenizer.decode(written[0, ids.size(1) :]).endswith(f"Bones.{SPECIAL[family][1]}")


def test_a_templates_arguments_stay_in_the_checkpoint_and_in_the_export(cli):
    write_model(cli.folder / "base", "qwen3")
    run = cli.train(
        *chats(cli), "+chat_template_kwargs.enable_thinking=false", "trainer.max_epochs=1"
    )
    cli("export", f"ckpt_path={best(run)}", "output=out")
    data = [x for x in chats(cli) if x.startswith(("data", "search"))]
    others = [f"ckpt_path={best(run)}"], ["pretrained=out", *data]
    for scored in run, *(cli.evaluate(*x) for x in others):
        assert records(scored / "predictions.jsonl")[0]["tokens"] == len("Fish.Bones.") + 2
    thinking = cli.evaluate(*others[0], "+chat_template_kwargs.enable_thinking=true")
    assert records(thinking / "predictions.jsonl")[0]["tokens"] == len("Fish.Bones.") + 2 + 12
    resume = f"ckpt_path={run}/checkpoints/last.ckpt", "trainer.max_epochs=2"
    assert "cannot change" in cli.error(
        "train", *resume, "+chat_template_kwargs.enable_thinking=true"
    )
    assert metrics(cli.train(*resume))["test/loss"] > 0


def test_gemma_3_trains_on_two_ranks_though_no_text_reaches_its_vision_tower(cli):
    write_model(cli.folder / "base", "gemma3")
    flags = *chats(cli), *DDP, "data.batch_size=1", "trainer.max_epochs=2", "hydra.run.dir=two"
    assert launch(cli.folder, *flags, ranks=2) == [0, 0]


@pytest.mark.parametrize("family", ["qwen3", "gemma3"])
def test_a_bfloat16_model_is_exported_as_it_came(cli, family):
    base = write_model(cli.folder / "base", family, torch.bfloat16)
    run = cli.train(*chats(cli), "optimizer.lr=0", "trainer.max_epochs=1")
    cli("export", f"ckpt_path={best(run)}", "output=out")
    cli("export", f"ckpt_path={best(run)}", "output=wide", "dtype=float32")
    before, after = (
        transformers.AutoModelForCausalLM.from_pretrained(x) for x in (base, cli.folder / "out")
    )
    assert_close(after.state_dict(), before.state_dict(), rtol=0, atol=0)
    for name, dtype in ("out", torch.bfloat16), ("wide", torch.float32):
        assert {x.dtype for x in load_file(cli.folder / name / "model.safetensors").values()} == {
            dtype
        }


@pytest.mark.parametrize(
    "options", [{"use_dora": True}, {"modules_to_save": ["norm"]}, {"task_type": None}]
)
def test_an_adapter_of_peft_is_scored_and_trained_on(cli, options):
    base = transformers.AutoModelForCausalLM.from_pretrained(
        write_model(cli.folder / "base", "qwen3")
    )
    settings = {
        "task_type": "CAUSAL_LM",
        "target_modules": "all-linear",
        "init_lora_weights": False,
    }
    model, ids = (
        peft.get_peft_model(base, peft.LoraConfig(**settings | options)),
        torch.arange(9)[None],
    )
    model.save_pretrained(folder := cli.folder / "theirs")
    assert_close(our_logits(folder, ids), model(input_ids=ids).logits[0], rtol=0, atol=1e-4)

    run = cli.train(
        *chats(cli), "init_from=theirs", "adapter=lora", "optimizer.lr=0", "trainer.max_epochs=1"
    )
    assert_close(our_logits(run, ids), model(input_ids=ids).logits[0], rtol=0, atol=1e-4)
    assert "which is one" in cli.error(
        "export", f"ckpt_path={best(run)}", "output=a", "merge=false"
    )
    path = folder / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"target_modules": ["q_proj"]}))
    assert "has other weights" in cli.error("eval", f"ckpt_path={best(run)}")
    assert "cannot merge" in cli.error("eval", "pretrained=theirs", "data=toy_stories")


def llama(**changes):
    return SIZES | {"model_type": "llama"} | changes


def test_the_end_tokens_embedding_is_trained():
    model, ids = HfCausal(llama(), vocab_size=9, end_id=2), torch.tensor([[1, 2, 3]])
    model(ids, torch.ones_like(ids, dtype=torch.bool)).square().sum().backward()
    assert model.inner.get_input_embeddings().weight.grad[2].any()


def test_a_classifier_with_a_list_of_end_tokens_answers_alike_in_any_batch():
    model, ids = (
        HfClassifier(llama(eos_token_id=[2, 5]), 9, 3).eval(),
        torch.tensor([1, 3, 4, 6, 7]),
    )
    alone = [model(x, torch.tensor([len(x)])) for x in ids.split(3)]
    assert_close(model(ids, torch.tensor([3, 2])), torch.cat(alone))


def test_bfloat16_keeps_the_rotary_frequencies_as_transformers_does(tmp_path):
    model, ids = HfCausal(llama(), vocab_size=9, end_id=2).eval(), torch.arange(250)[None] % 9
    model.inner.save_pretrained(tmp_path)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.bfloat16)
    ours = model.to(torch.bfloat16).inner
    assert_close(ours(ids).logits, theirs(ids).logits, rtol=0, atol=0)


@pytest.mark.parametrize("beams", [1, 2])
def test_phi_3_reads_and_writes_each_text_as_transformers_does_alone(beams):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [5.0] * 8}
    config = llama(model_type="phi3", original_max_position_embeddings=8, rope_parameters=rope)
    torch.manual_seed(0)
    model = HfCausal(config, vocab_size=50, end_id=0).eval()
    prompts = [torch.randint(1, 50, [length]) for length in (3, 6, 11)]
    ids, mask = pad(prompts)
    with torch.no_grad():
        alone = [model.inner(x[None]).logits[0] for x in prompts]
        assert_close(model(ids, mask.bool()), torch.cat(alone), rtol=0, atol=1e-4)
        options = {"num_beams": beams, "max_new_tokens": 10}
        found = beam_search(model, ids, mask, SearchOptions(**options))
    for prompt, (ours, *_) in zip(prompts, found, strict=True):
        theirs = model.inner.generate(prompt[None], **options)[0, len(prompt) :]
        assert ours.tokens == theirs.tolist()


@pytest.mark.parametrize("legacy", [False, True])
def test_an_older_llama_tokenizer_has_the_spaces_that_transformers_gives_it(tmp_path, legacy):
    pieces = ["<unk>", "<s>", "</s>", "▁", "a", "▁a"]
    backend = Tokenizer(models.BPE({x: i for i, x in enumerate(pieces)}, [("▁", "a")]))
    backend.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    backend.add_special_tokens(pieces[:3])
    backend.save(str(tmp_path / "tokenizer.json"))
    settings = {"tokenizer_class": "LlamaTokenizer", "legacy": legacy}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)("a</s>a a").input_ids
    assert read_tokenizer(tmp_path).encode("a</s>a a").ids == theirs
    assert (theirs == backend.encode("a</s>a a").ids) == legacy


@pytest.mark.parametrize("family", SPECIAL)
def test_a_classifiers_adapter_loads_in_peft_and_here_again(cli, family):
    start = "model=hf_classifier", f"init_from={write_model(cli.folder / 'base', family)}"
    rows = [{"text": "a" * (i + 1), "label": "abc"[i % 3]} for i in range(6)]
    files = (
        f"data.{x}={write_rows(cli.folder / 'a.jsonl', rows)}" for x in ("train", "validation")
    )
    run = cli.train(*start, "adapter=lora", "data=files", *files, "trainer.max_epochs=2")
    cli("export", f"ckpt_path={best(run)}", "output=out", "merge=false")
    folder, ids, lengths = cli.folder / "out", torch.arange(9, 14), torch.tensor([5])
    theirs = peft.AutoPeftModelForSequenceClassification.from_pretrained(folder, num_labels=3)
    for source in run, folder:
        ours = seqlab.load(source).model(ids, lengths)
        assert_close(ours, theirs(input_ids=ids[None]).logits, rtol=0, atol=1e-4)
