"""Real tokens a second in BERT pretraining: our task against transformers' BertForPreTraining.

Both take whole steps (forward, backward, clipping, fused AdamW) from the same weights, on the same
masked pairs, with dropout 0.1. The peer has its SDPA attention, and padding only up to each batch's
longest text. Ours also works out its accuracies and checks its gradients, as in `seqlab-train`. The
two take turns batch by batch, so that a busy moment slows both.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import torch

from benchmarks.measure import KEEP_MEMORY, in_own_process, print_table, train_config
from seqlab.data.batch import Batch
from seqlab.models.bert_converter import to_transformers
from seqlab.nn.host import to_device
from seqlab.settings.instantiate import instantiate
from seqlab.task_runs import assemble
from seqlab.training.terms import batch_loss

LR = 1e-4
IGNORED = -100


def their_inputs(batch: Batch) -> dict[str, torch.Tensor]:
    labels, used = torch.full_like(batch.ids, IGNORED), batch.masked_weights > 0
    labels[used.nonzero()[:, 0], batch.masked_positions[used]] = batch.masked_ids[used]
    grids = {"input_ids": batch.ids, "attention_mask": batch.mask.long(), "labels": labels}
    longest = int(batch.mask.sum(dim=1).max())
    cut = {
        k: x[:, :longest].contiguous()
        for k, x in (grids | {"token_type_ids": batch.segments}).items()
    }
    return cut | {"next_sentence_label": batch.is_random}


def their_model(architecture: assemble.Config, ours: torch.nn.Module) -> Any:
    import transformers

    config, tensors = to_transformers(architecture, ours.state_dict())
    config = transformers.BertConfig(**config, attn_implementation="sdpa")
    return transformers.BertForPreTraining.from_pretrained(None, config=config, state_dict=tensors)


def stepper(
    model: torch.nn.Module,
    loss: Callable[[Any], torch.Tensor],
    optimizer: Any,
    args: Any,
    guard: bool,
) -> Callable[[Any], float]:
    if args.compile:
        model.compile()
    parameters = list(model.to(args.device).train().parameters())

    def step(batch: Any) -> float:
        with torch.autocast(args.device, torch.bfloat16, enabled=args.bf16):
            value = loss(batch)
        value.backward()
        norm = torch.nn.utils.get_total_norm([p.grad for p in parameters])
        assert not guard or norm.isfinite()
        torch.nn.utils.clip_grads_with_norm_(parameters, 1.0, norm)
        optimizer.step()
        optimizer.zero_grad()
        return value.item()  # which also waits for a GPU

    return step


def on_device(batch: Batch, device: str) -> Batch:
    return Batch(**{name: to_device(x, torch.device(device)) for name, x in vars(batch).items()})


def measure(args: argparse.Namespace) -> dict[str, Any]:
    torch.manual_seed(0)
    fixed = "model=bert", "tokenizer=hub", f"optimizer.lr={LR}", "seed=0", "output_dir=unused"
    config = train_config(*fixed, *args.overrides)
    data = assemble.build_data(config)
    blueprint = assemble.make_blueprint(config, data)
    task: Any = assemble.build_task(blueprint, data).to(args.device)
    theirs = their_model(blueprint.architecture, task.model).to(args.device)
    their_optimizer = torch.optim.AdamW(theirs.parameters(), LR, fused=True)
    our_optimizer = instantiate(config["optimizer"], "optimizer")(task.parameters())

    steps = {
        "transformers": stepper(theirs, lambda x: theirs(**x).loss, their_optimizer, args, False),
        "seqlab": stepper(task.model, partial(batch_loss, task), our_optimizer, args, True),
    }
    seconds, losses, real, padded = dict.fromkeys(steps, 0.0), {}, 0, 0
    for number, batch in enumerate(islice(data.train_dataloader(), args.warm_up + args.steps)):
        batch = on_device(batch, args.device)
        inputs, timed = (
            {"transformers": their_inputs(batch), "seqlab": batch},
            number >= args.warm_up,
        )
        for name, step in steps.items():
            start = time.perf_counter()
            losses[name] = step(inputs[name])
            seconds[name] += timed * (time.perf_counter() - start)
        real += timed * int(batch.mask.sum())
        padded += timed * inputs["transformers"]["input_ids"].numel()
    rates = {name: real / total for name, total in seconds.items()}
    return {"rates": rates, "losses": losses, "padding": 1 - real / padded}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="+", help="as for seqlab-train: the data and the preset")
    parser.add_argument("--steps", type=int, default=20, help="timed")
    parser.add_argument("--warm-up", type=int, default=2, help="steps that are not")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--bf16", action="store_true", help="mixed precision, for both")
    parser.add_argument("--compile", action="store_true", help="both")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        print("\n" + json.dumps(measure(args)))
        return

    found = in_own_process("benchmarks.bert_training", "--worker", *sys.argv[1:], **KEEP_MEMORY)
    rates, losses = found["rates"], found["losses"]
    print_table(
        ["Model", "Real tokens a second", "Speed", "Last loss"],
        (
            [x, f"{rates[x]:.0f}", f"{rates[x] / rates['transformers']:.2f}", f"{losses[x]:.2f}"]
            for x in rates
        ),
    )
    print(f"\n{found['padding']:.0%} of the peer's positions were padding.")


if __name__ == "__main__":
    main()
