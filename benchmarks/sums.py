"""Write sums of two numbers, and warm a small GPT up on them, for studies/sums.yaml.

No sum is in two files, in either order of its numbers. The warm-up is short on purpose: rewards
teach nothing where the model is always right, or never.
"""

import argparse
import random
import subprocess
import sys
from itertools import combinations
from pathlib import Path

from seqlab.outputs.files import write_jsonl

SIZES = {"test": 500, "validation": 200, "train": 1600, "warm_up": 1700}
FOLDER = Path("logs/sums")


def write_sums() -> None:
    rng, pairs = random.Random(0), list(combinations(range(10, 100), 2))
    rng.shuffle(pairs)
    for name, size in SIZES.items():
        own, pairs = [rng.sample(pair, 2) for pair in pairs[:size]], pairs[size:]
        rows = ({"text": f"{a}+{b}=", "target": str(a + b)} for a, b in own)
        write_jsonl(FOLDER / f"{name}.jsonl", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1750)
    steps = parser.parse_args().steps
    write_sums()
    settings = ["model=gpt", "model.width=64", "model.feed_forward_size=192", "seed=0"]
    settings += ["tokenizer.vocab_size=259", "task.separator=''", "search.max_new_tokens=4"]
    settings += ["data=files", f"data.train={FOLDER}/warm_up.jsonl", "data.batch_size=64"]
    settings += [f"data.validation={FOLDER}/validation.jsonl", "data.by_length=false"]
    settings += [f"trainer.max_steps={steps}", "trainer.max_epochs=-1", "optimizer.lr=3e-3"]
    settings += ["schedule=constant", "test=false", f"hydra.run.dir={FOLDER}/warm"]
    subprocess.run([Path(sys.executable).with_name("seqlab-train"), *settings], check=True)
