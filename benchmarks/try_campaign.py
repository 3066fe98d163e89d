"""Twenty scripted edits to a thin project, judged by seqlab-try and, in a second copy, greedily.

The project classifies TweetEval's emotions with a bag of words. An edit that is kept is committed,
and any other is undone. The greedy rule runs each edit once under one seed, and keeps it if that
run has the best validation score so far. Both final versions are then tested under ten seeds.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean

from benchmarks.measure import print_table
from seqlab.cli.tries.finish import SEEDS
from seqlab.runs.provenance import git
from seqlab.scaffold.commits import commit_all

MODEL, TASK = "src/lab/models/bow.py", "src/lab/tasks/classification/task.py"
RECIPE = "configs/experiment/emotion.yaml"
FIRST_RECIPE = """# @package _global_
defaults:
  - override /model: bow
  - override /data: files
  - override /schedule: constant
  - _self_
model: {embedding_size: 64, hidden_sizes: [64, 32], init_scale: 0.01}
tokenizer: {min_frequency: 1}
optimizer: {lr: 3e-4, weight_decay: 0.01}
task: {label_smoothing: 0.0}
trainer: {max_epochs: 3}
max_source_length: 8
data:
  batch_size: 64
"""
BEFORE_WEIGHTS = "        self.embedding = nn.EmbeddingBag("
LOOKUP = "self.embedding(ids, offsets=lengths.cumsum(0) - lengths)"


def other_seed(shift: int) -> tuple[str, str, str, str]:
    line = f"        torch.manual_seed(torch.initial_seed() + {shift})\n"
    return f"seed + {shift}", MODEL, BEFORE_WEIGHTS, line + BEFORE_WEIGHTS


EDITS = [  # a note, a file, and a text with its replacement
    other_seed(137),
    other_seed(2024),
    ("weight decay 0.02", RECIPE, "weight_decay: 0.01", "weight_decay: 0.02"),
    ("embeddings of 1", RECIPE, "embedding_size: 64", "embedding_size: 1"),
    ("rate 3e-3", RECIPE, "lr: 3e-4", "lr: 3e-3"),
    other_seed(7777),
    ("ReLU for tanh", MODEL, "nn.Tanh()", "nn.ReLU()"),
    ("init scale 0.011", RECIPE, "init_scale: 0.01", "init_scale: 0.011"),
    ("a typo that crashes", MODEL, "lengths.cumsum(0) - lengths", "lengths.cumsum(0) - length"),
    ("read whole tweets", RECIPE, "max_source_length: 8", "max_source_length: null"),
    other_seed(31337),
    ("no hidden layers", RECIPE, "[64, 32]", "[]"),
    ("label smoothing 0.1", RECIPE, "label_smoothing: 0.0", "label_smoothing: 0.1"),
    ("drop words seen once", RECIPE, "min_frequency: 1", "min_frequency: 2"),
    other_seed(424242),
    ("dropout 0.3", MODEL, LOOKUP, f"nn.functional.dropout({LOOKUP}, 0.3, self.training)"),
    (
        "weigh rare classes up",
        TASK,
        "labels, label_smoothing=",
        "labels, 1 / batch.labels.bincount(minlength=4).clamp(min=1), label_smoothing=",
    ),
    ("6 epochs", RECIPE, "max_epochs: 3", "max_epochs: 6"),
    other_seed(99991),
    ("embeddings of 96", RECIPE, "embedding_size: 64", "embedding_size: 96"),
]


def command(project: Path, name: str, *arguments: object) -> str:
    """The project is not installed, so its package is put on the path."""
    words = [Path(sys.executable).with_name(f"seqlab-{name}"), *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(project / "src"), "OMP_NUM_THREADS": "1"}
    return subprocess.check_output(words, cwd=project, env=environment, text=True)


def new_project(folder: Path, emotion: Path) -> Path:
    folder.mkdir(parents=True)
    command(folder, "new", folder, "--thin", "--name", "lab", "--keep", "bow")
    files = "".join(
        f"  {split}: {emotion}/{name}_text.txt\n  {split}_target: {emotion}/{name}_labels.txt\n"
        for split, name in (("train", "train"), ("validation", "val"), ("test", "test"))
    )
    (folder / RECIPE).write_text(FIRST_RECIPE + files)
    plan = "output: logs/tries\ncommon: [experiment=emotion]\nmetric: macro_f1\n"
    (folder / "try.yaml").write_text(plan)
    commit_all(folder, "The first recipe")
    return folder


def edit(project: Path, file: str, old: str, new: str) -> None:
    text = (project / file).read_text()
    assert old in text, old
    (project / file).write_text(text.replace(old, new, 1))


def keep_or_undo(project: Path, is_kept: bool, note: str) -> None:
    if is_kept:
        commit_all(project, note)
    git(project, "checkout", "--", ".")


def scores(project: Path, seeds: list[int], metric: str) -> list[float]:
    sweep = project / "logs" / str(time.time_ns())
    settings = (
        f"seed={','.join(map(str, seeds))}",
        f"test={metric == 'test'}",
        "monitor=val/macro_f1",
    )
    command(project, "train", "-m", "experiment=emotion", *settings, f"hydra.sweep.dir={sweep}")
    found = (json.loads(path.read_text()) for path in sweep.glob("*/metrics.json"))
    return [own[f"{metric}/macro_f1"] for own in found]


def greedily(project: Path) -> tuple[list[bool], float]:
    """Which edits it keeps, and its best validation score."""
    (best,), kept = scores(project, [1], "val"), []
    for note, *change in EDITS:
        edit(project, *change)
        try:
            (score,) = scores(project, [1], "val")
        except subprocess.CalledProcessError:
            score = 0.0
        kept.append(score > best)
        best = max(best, score)
        keep_or_undo(project, kept[-1], note)
    return kept, best


def refereed(project: Path) -> tuple[list[dict], list[float]]:
    """Each try's answer, and the seconds that its command took beyond its runs."""
    answers, extra = [], []
    for note, *change in [("the first recipe",), *EDITS]:
        if change:
            edit(project, *change)
        start = time.perf_counter()
        output = command(project, "try", "try.yaml", "--note", note, "--json")
        answers.append(json.loads(output.splitlines()[-1]))
        extra.append(time.perf_counter() - start - answers[-1]["seconds"])
        keep_or_undo(project, answers[-1]["verdict"] == "keep", note)
    return answers, extra


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("emotion", type=Path, help="the folder emotion of TweetEval")
    parser.add_argument("folder", type=Path, help="a new folder for the two projects")
    options = parser.parse_args()
    top, emotion = options.folder.resolve(), options.emotion.resolve()
    ours, other = (new_project(top / name, emotion) for name in ("refereed", "greedy"))
    (answers, extra), (kept, best) = refereed(ours), greedily(other)

    rows = []
    for own, is_kept in zip(answers, [None, *kept], strict=True):
        points = [100 * own[key] for key in ("gain", "low", "high") if own[key] is not None]
        gain = "{:+.1f} ({:+.1f} to {:+.1f})".format(*points) if points else ""
        greedy = "keep" if is_kept else ""
        rows.append([own["number"], own["note"], own["runs"], gain, own["verdict"], greedy])
    print_table(["Try", "Edit", "Runs", "Gain", "Verdict", "Greedy"], rows)
    print(command(ours, "try", "try.yaml", "--finish"))
    validation, test = (fmean(scores(other, [*SEEDS], split)) for split in ("val", "test"))
    print(f"Greedy: its best run had {best:.4f} on validation. Under fresh seeds it has")
    print(f"{validation:.4f} there, and {test:.4f} on the test split.")

    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import seqlab.task_runs.builder"], check=True)
    single = [seconds for seconds, own in zip(extra, answers, strict=True) if own["runs"] == 1]
    print(
        f"Beyond its runs, a try of one run took {fmean(single):.1f} s, and any {max(extra):.1f} s"
    )
    print(f"at most. Starting Python with the imports takes {time.perf_counter() - start:.1f} s.")


if __name__ == "__main__":
    main()
