"""Training speed of our GPT beside transformers' Llama of the same size, on any device.

It needs no network. Both start from the same weights, and take turns at whole steps, with AdamW, on
the same random tokens. The arguments are overrides of seqlab-train, as in experiment=imdb_gpt.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from statistics import median

import torch
import transformers
from torch import Tensor, nn

from benchmarks.measure import KEEP_MEMORY, in_own_process, print_table, train_config
from seqlab.models.gpt_converter import to_transformers
from seqlab.settings.instantiate import instantiate


def measure(args: argparse.Namespace) -> list[list[object]]:
    config = train_config("model=gpt", *args.overrides, "output_dir=unused")
    sizes = config["model"] | {"vocab_size": config["tokenizer"]["vocab_size"], "end_id": 1}
    torch.manual_seed(0)
    ours = instantiate(sizes, "model")
    settings, weights = to_transformers(sizes, ours.state_dict())
    theirs = transformers.LlamaForCausalLM(transformers.LlamaConfig.from_dict(settings))
    theirs.load_state_dict(weights, strict=not sizes["tie_embeddings"])

    def our_loss(ids: Tensor, gold: Tensor) -> Tensor:
        return ours(ids, torch.ones_like(ids, dtype=torch.bool), gold.flatten())

    def their_loss(ids: Tensor, gold: Tensor) -> Tensor:
        return theirs(ids, labels=gold, shift_labels=gold, use_cache=False).loss

    def stepper(model: nn.Module, loss_of: Callable[..., Tensor]) -> Callable[..., list[float]]:
        optimizer = torch.optim.AdamW(model.to(args.device).train().parameters(), fused=True)

        def step(*batch: Tensor) -> list[float]:
            start = time.perf_counter()
            with torch.autocast(args.device, torch.bfloat16, enabled=args.bf16):
                loss = loss_of(*batch)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            return [loss.item(), time.perf_counter() - start]  # `item` waits for the device

        return step

    steps = {"transformers' Llama": stepper(theirs, their_loss), "seqlab": stepper(ours, our_loss)}
    shape = config["data"]["batch_size"], sizes["max_positions"] + 1
    found: dict[str, list[list[float]]] = {name: [] for name in steps}
    for _ in range(args.warm_up + args.steps):
        tokens = torch.randint(sizes["vocab_size"], shape, device=args.device)
        for name, step in steps.items():
            found[name].append(step(tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()))
    count = shape[0] * (shape[1] - 1)
    rates = {name: count / median(x for _, x in found[name][args.warm_up :]) for name in steps}
    peer = next(iter(rates.values()))
    return [[x, f"{y:,.0f}", f"{y / peer:.2f}", f"{found[x][-1][0]:.4f}"] for x, y in rates.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--bf16", action="store_true", help="mixed precision, for both")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--warm-up", type=int, default=3)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        print(json.dumps(measure(args)))
        return
    rows = in_own_process("benchmarks.gpt_training", *sys.argv[1:], "--worker", **KEEP_MEMORY)
    print_table(["Model", "Tokens a second", "Speed", "Last loss"], rows)


if __name__ == "__main__":
    main()
