"""T5's beam search and BERT's pretraining on a GPU, beside transformers. It needs no network.

Both sides have the same random weights and inputs, and take turns. In the search, both write the
same number of tokens for each text, so that they do equal work.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models

from benchmarks.bert_training import LR, on_device, stepper, their_inputs, their_model
from benchmarks.measure import print_table, train_config
from seqlab.models.t5_converter import from_transformers
from seqlab.nn.precision import DTYPES, for_inference
from seqlab.nn.sequences import pad
from seqlab.search.beam import beam_search
from seqlab.search.options import SearchOptions
from seqlab.settings.instantiate import instantiate
from seqlab.tasks.pretraining import Pretraining
from seqlab.tasks.pretraining.mask_filler import MaskFiller
from seqlab.training.terms import batch_loss

T5_SIZES = {
    "base": {"d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12},
    "tiny": {"d_model": 32, "d_ff": 64, "num_layers": 2, "num_heads": 2},
}
NEW_TOKENS, WINDOW, BERT_VOCABULARY = 64, 128, 30_522
Row = list[object]


def compared(name: str, size: int, rounds: int, *sides: Callable[[], object]) -> Row:
    """Each side returns plain numbers, and so has waited for the device."""

    def seconds(side: Callable[[], object]) -> float:
        start = time.perf_counter()
        side()
        return time.perf_counter() - start

    peer, own = map(median, zip(*([*map(seconds, sides)] for _ in range(rounds)), strict=True))
    return [name, size, f"{peer:.3f}", f"{own:.3f}", f"{peer / own:.2f}"]


@torch.inference_mode()
def t5_search(args: argparse.Namespace, precision: Any) -> list[Row]:
    config = transformers.T5Config(**T5_SIZES[args.size], decoder_start_token_id=0)
    theirs = transformers.T5ForConditionalGeneration(config).eval()
    translated = from_transformers(config.to_dict(), theirs.state_dict())
    ours = instantiate(translated.architecture, "model")
    ours.load_state_dict(translated.weights)
    ours.padded = True
    for_inference(ours, torch.device(args.device), precision)
    theirs.to(args.device, DTYPES.get(precision, torch.float32))
    options: Any = {"min_length": NEW_TOKENS + 1, "max_length": NEW_TOKENS + 1}
    options |= {"num_beams": 4, "no_repeat_ngram_size": 3}

    def row(size: int) -> Row:
        sources = [torch.randint(2, 32_000, (n,)) for n in torch.randint(384, 513, (size,))]
        ids, mask = (x.to(args.device) for x in pad(sources))
        sides = [
            lambda: theirs.generate(ids, attention_mask=mask.long(), **options)[:, 1:].tolist(),
            lambda: [x.tokens for (x,) in beam_search(ours, ids, mask, SearchOptions(**options))],
        ]
        same = sum(map(list.__eq__, *(side() for side in sides)))  # also the warm-up
        return [
            *compared(f"T5 search, {precision}", size, 3, *sides),
            f"{same} of {size} identical",
        ]

    return [row(size) for size in args.batch_sizes]


def bert_training(args: argparse.Namespace) -> list[Row]:
    special = ["[PAD]", "[CLS]", "[SEP]", "[MASK]"]
    words = [*special, *map(str, range(BERT_VOCABULARY - len(special)))]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "[PAD]"))
    tokenizer.add_special_tokens(special)
    config = train_config("model=bert", f"model.preset={args.size}", "output_dir=unused")
    architecture = config["model"] | {"vocab_size": BERT_VOCABULARY}
    task = Pretraining(MaskFiller(instantiate(architecture, "model"), tokenizer, WINDOW))
    theirs = their_model(architecture, task.model).to(args.device)
    task.to(args.device).model.padded = True
    their_optimizer = torch.optim.AdamW(theirs.parameters(), LR, fused=True)
    our_optimizer = instantiate(config["optimizer"] | {"lr": LR}, "optimizer")(task.parameters())
    their_step = stepper(theirs, lambda x: theirs(**x).loss, their_optimizer, args, False)
    our_step = stepper(task.model, partial(batch_loss, task), our_optimizer, args, True)
    rng = np.random.default_rng(0)

    def row(size: int) -> Row:
        lengths = rng.integers(48, (WINDOW - 3) // 2, (size, 2), endpoint=True)
        pairs = [[rng.integers(len(special), BERT_VOCABULARY, n) for n in x] for x in lengths]
        made = task.masker([{"segments": x, "is_random": 0, "rng": rng} for x in pairs])
        batch = on_device(made, args.device)
        inputs = their_inputs(batch)
        sides = [lambda: their_step(inputs), lambda: our_step(batch)]
        peer, own = [[side() for side in sides] for _ in range(3)][-1]  # the warm-up
        name = f"BERT step, {'bf16-mixed' if args.bf16 else '32-true'}"
        return [*compared(name, size, 20, *sides), f"losses {peer:.2f} and {own:.2f}"]

    return [row(size) for size in args.batch_sizes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--size", choices=T5_SIZES, default="base", help="tiny only tries it out")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[16, 64])
    parser.add_argument("--compile", action="store_true", help="BERT, on both sides")
    args = parser.parse_args()
    if args.device != "cpu":
        if not torch.cuda.is_available():
            parser.error("There is no GPU. To try the script, add --device cpu --size tiny.")
        print(f"GPU: {torch.cuda.get_device_name(args.device)}")
    torch.manual_seed(0)
    args.bf16 = args.device != "cpu" and torch.cuda.is_bf16_supported(including_emulation=False)
    precisions = ["32-true", *["bf16-true"] * args.bf16]
    rows = [row for precision in precisions for row in t5_search(args, precision)]
    columns = ["Work", "Batch", "transformers, seconds", "seqlab, seconds", "Speed", "Check"]
    print_table(columns, rows + bert_training(args))


if __name__ == "__main__":
    main()
