"""The peak memory and the time of a few LoRA steps under bf16-mixed: seqlab-train against trl.

The model is one from the hub, or a Llama with random weights, which needs no network. A tiny Llama
takes the same steps, and its peak is subtracted. On a GPU, the peak is that of CUDA's allocator.
trl runs only if it is installed.
"""

import argparse
import json
import random
import tempfile
import time
from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from benchmarks.contest import command, write_rows
from benchmarks.measure import in_own_process, megabytes, print_table

SIZES = {  # layers, width, heads, heads of keys, feed-forward size, vocabulary
    "llama-1b": (16, 2048, 32, 8, 8192, 128_256),
    "llama-small": (4, 256, 4, 2, 1024, 32_000),
    "llama-tiny": (1, 16, 2, 1, 32, 64),
}
WORDS = ["the", "of", "and", "to", "in", "is", "that", "it"]  # one token each, in any vocabulary


def write_llama(folder: Path, size: str) -> Path:
    names = "num_hidden_layers", "hidden_size", "num_attention_heads", "num_key_value_heads"
    sizes = dict(zip([*names, "intermediate_size", "vocab_size"], SIZES[size], strict=True))
    config = transformers.LlamaConfig(
        **sizes, max_position_embeddings=131_072, tie_word_embeddings=True, eos_token_id=1
    )
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder / size)
    words = {word: i for i, word in enumerate(["<unk>", "</s>", *WORDS])}
    tokenizer = Tokenizer(models.WordLevel(words, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>")
    wrapped.save_pretrained(folder / size)
    return folder / size


def rows_of(args: argparse.Namespace) -> list[dict[str, str]]:
    rng, size = random.Random(0), args.tokens - 2  # with its start and its end, one window
    return [{"text": " ".join(rng.choices(WORDS, k=size))} for _ in range(args.steps)]


def ours(args: argparse.Namespace) -> None:
    rows = write_rows("rows.jsonl", rows_of(args))
    command(
        "train",
        *("model=hf_causal", "adapter=lora", f"init_from={args.model}", "seed=0", "test=false"),
        *("data=files", f"data.train={rows}", f"data.validation={rows}", "data.batch_size=1"),
        *(f"max_source_length={args.tokens}", f"trainer.max_steps={args.steps}"),
        *(f"trainer={'cpu' if args.device == 'cpu' else 'gpu'}", "trainer.limit_val_batches=0"),
        *(f"trainer.precision={args.precision}", f"gradient_checkpointing={args.checkpointing}"),
    )


def trl(args: argparse.Namespace) -> None:
    import datasets
    import peft
    import trl

    is_half = args.precision == "bf16-mixed"
    config = trl.SFTConfig(
        **{"per_device_train_batch_size": 1, "max_length": args.tokens, "max_steps": args.steps},
        **{"use_cpu": args.device == "cpu", "save_strategy": "no", "report_to": "none"},
        **{"bf16": is_half, "gradient_checkpointing": args.checkpointing},
    )
    dtype = torch.bfloat16 if is_half else torch.float32
    trl.SFTTrainer(
        transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=dtype),
        config,
        train_dataset=datasets.Dataset.from_list(rows_of(args)),
        peft_config=peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear"),
    ).train()


def measured(args: argparse.Namespace) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        start = time.perf_counter()
        {"seqlab": ours, "trl": trl}[args.only](args)
        seconds = time.perf_counter() - start
    on_cpu = args.device == "cpu"
    peak = megabytes("VmHWM") * 2**20 if on_cpu else torch.cuda.max_memory_allocated()
    return {"seconds": seconds, "bytes": peak}


def row(args: argparse.Namespace, side: str, model: Any, tiny: Path, weights: int) -> list[Any]:
    options = [f"--{x}={getattr(args, x)}" for x in ("device", "tokens", "steps", "precision")]
    options += ["--only", side, *["--checkpointing"] * args.checkpointing]
    found = in_own_process("benchmarks.memory", model, *options)
    # On a GPU, a tiny model takes next to nothing.
    least = in_own_process("benchmarks.memory", tiny, *options) if args.device == "cpu" else {}
    extra = found["bytes"] - least.get("bytes", 0)
    seconds = found["seconds"] - least.get("seconds", 0)
    return [side, f"{extra / 1e6:,.0f}", f"{extra / weights:.2f}", f"{seconds:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help=f"a hub name, or one of {', '.join(SIZES)}")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--tokens", type=int, default=32, help="of each step's one text")
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--precision", choices=["bf16-mixed", "32-true"], default="bf16-mixed")
    parser.add_argument("--checkpointing", action="store_true")
    parser.add_argument("--only", choices=["seqlab", "trl"], help="run this side here")
    args = parser.parse_args()
    if args.only:
        return print("\n" + json.dumps(measured(args)))
    with tempfile.TemporaryDirectory() as folder:
        model = write_llama(Path(folder), args.model) if args.model in SIZES else args.model
        tiny = write_llama(Path(folder), "llama-tiny")
        with torch.device("meta"):
            config = transformers.AutoConfig.from_pretrained(model)
            weights = transformers.AutoModelForCausalLM.from_config(config).num_parameters()
        sides = ["seqlab", "trl"] if find_spec("trl") else ["seqlab"]
        rows = [row(args, side, model, tiny, weights) for side in sides]
    print_table(["Program", "Peak MB", "Bytes a weight", "Seconds"], rows)


if __name__ == "__main__":
    main()
