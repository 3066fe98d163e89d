"""Write v2/ with the code of commit 46008b8. The files are kept, so this need not run again.

git worktree add /tmp/v2 46008b8
PYTHONPATH=/tmp/v2/src python -m tests.compat.write_v2
"""

import json
import os
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import seqlab
from seqlab.cli import main
from seqlab.tasks.classification import Classification
from tests.compat.recipes import SMALL
from tests.compat.recipes_v2 import RUNS, SWEEP, TEXTS, V2

# They describe the machine, and no command reads them back.
LEFT_OUT = ".hydra", "*.log", "*.png", "*.lock", "provenance*", "git*.diff", "multirun.yaml"


def train(command):
    sys.argv = ["seqlab-train", *command.split()]
    main.run("train")


def metrics_of(command, folder):
    train(f"{command} hydra.run.dir={folder}")
    return json.loads(Path(folder, "metrics.json").read_text())


def interrupt_the_second_job(task, *args):
    if task.stamp["seqlab"]["config"]["data"]["fold"] == 1 and task.global_step == 2:
        os.kill(os.getpid(), signal.SIGTERM)


def write():
    expected = {"predictions": {}, "resumed": {}}
    for name, recipe in RUNS.items():
        train(f"{SMALL} {recipe} hydra.run.dir={name}")
        expected["predictions"][name] = seqlab.load(name).predict(TEXTS)
        more = f"ckpt_path={name}/checkpoints/last.ckpt trainer.max_epochs=2 trust_checkpoint=true"
        expected["resumed"][name] = metrics_of(more, f"more/{name}")
    train(SWEEP.replace("dir=sweep", "dir=whole"))
    expected["sweep"] = [json.loads(Path(f"whole/{x}/metrics.json").read_text()) for x in "01"]
    Classification.on_train_batch_end = interrupt_the_second_job
    with suppress(SystemExit):
        train(SWEEP)

    for name in *RUNS, "sweep":
        shutil.copytree(name, V2 / name, ignore=shutil.ignore_patterns(*LEFT_OUT))
    lines = (f"{json.dumps(key)}: {json.dumps(x)}" for key, x in expected.items())
    (V2 / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    sys.path.insert(0, str(Path.cwd()))
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write()
