"""Train a LoRA adapter on chats, or on preferences by DPO: seqlab-train against trl.

Both have the rows, adapter, batch size and rate of our recipe, in float32. trl has the settings
that its manual gives for speed on a CPU: no gradient checkpointing, batches grouped by length, the
fused AdamW and, for DPO, reference scores that are computed once. Its packing needs a GPU.
"""

import argparse
import gzip
import json
from typing import Any

from benchmarks.contest import OUR_IMPORTS, Contestant, absolute, command, contest, write_rows
from benchmarks.measure import train_config

RECIPES = {"chat": "experiment=chat_lora", "dpo": "experiment=dpo_lora"}
# SmolLM2's template, with the marks by which trl finds the assistant's tokens.
MARKED = (
    "{% if messages[0].role != 'system' %}<|im_start|>system\nYou are a helpful AI assistant named "
    "SmolLM, trained by Hugging Face<|im_end|>\n{% endif %}{% for x in messages %}"
    "<|im_start|>{{ x.role }}\n{% if x.role == 'assistant' %}{% generation %}{{ x.content }}"
    "<|im_end|>{% endgeneration %}{% else %}{{ x.content }}<|im_end|>{% endif %}{{ '\\n' }}"
    "{% endfor %}"
)


def rows_of(args: argparse.Namespace) -> list[Any]:
    if args.work == "chat":
        lines = gzip.decompress(args.file.read_bytes()).splitlines()[: args.rows]
        return [{"messages": json.loads(line)["messages"]} for line in lines]
    return [
        {"prompt": [{"role": "user", "content": f"{x['instruction']}\n\n{x['input']}".strip()}]}
        | {side: [{"role": "assistant", "content": x[side]}] for side in ("chosen", "rejected")}
        for x in json.loads(args.file.read_text())[: args.rows]
    ]


def peer(args: argparse.Namespace) -> dict[str, float]:
    import datasets
    import peft
    import transformers
    import trl

    recipe = train_config(RECIPES[args.work], "output_dir=unused", "data.train=unused")
    name, adapter = recipe["init_from"], recipe["adapter"]
    lora = peft.LoraConfig(
        r=adapter["r"],
        lora_alpha=adapter["alpha"],
        target_modules=adapter["target_modules"] or "all-linear",
    )
    settings = {
        "per_device_train_batch_size": recipe["data"]["batch_size"],
        "learning_rate": recipe["optimizer"]["lr"],
        "warmup_steps": recipe["schedule"]["warmup_steps"],
        "max_length": recipe["max_source_length"],
        "num_train_epochs": args.epochs,
        "train_sampling_strategy": "group_by_length",
        "remove_unused_columns": args.work == "chat",  # for DPO, it would remove the lengths
        "gradient_checkpointing": False,
        "optim": "adamw_torch_fused",
        "use_cpu": True,
        "bf16": False,
        "save_strategy": "no",
        "report_to": "none",
    }
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if args.work == "chat":
        tokenizer.chat_template = MARKED
        kind, config = trl.SFTTrainer, trl.SFTConfig(assistant_only_loss=True, **settings)
    else:
        kind, config = trl.DPOTrainer, trl.DPOConfig(precompute_ref_log_probs=True, **settings)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    rows = datasets.Dataset.from_list(rows_of(args))
    if args.work == "dpo":  # whose trainer cannot work out the lengths to group by
        rows = rows.add_column("length", [len(str(row)) for row in rows])
    options = {"train_dataset": rows, "processing_class": tokenizer, "peft_config": lora}
    return {"mean training loss": kind(model, args=config, **options).train().training_loss}


def ours(args: argparse.Namespace) -> dict[str, float]:
    from seqlab.reports.summary import read_history

    rows = write_rows("rows.jsonl", rows_of(args))
    command(
        "train",
        *(RECIPES[args.work], f"data.train={rows}", f"data.validation={rows}", "seed=0"),
        *("trainer.max_steps=-1", f"trainer.max_epochs={args.epochs}", "test=false"),
        *("test_before=false", "trainer.limit_val_batches=0", "trainer.log_every_n_steps=1"),
    )
    losses = read_history(absolute("run"))["train/loss"].values()
    return {"mean training loss": sum(losses) / len(losses)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=RECIPES)
    parser.add_argument("file", type=absolute, help="of sgd_chat, or of polite_preferences")
    parser.add_argument("--rows", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=1)
    sides = {
        "trl": Contestant(peer, ("trl.trainer.sft_trainer", "trl.trainer.dpo_trainer")),
        "seqlab": Contestant(ours, (*OUR_IMPORTS, "peft")),
    }
    contest("benchmarks.lora", parser, sides)
