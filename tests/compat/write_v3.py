"""Write v3/ with the code of commit 11e6ce3. The files are kept, so this need not run again.

git worktree add /tmp/v3 11e6ce3
cp -r tests/compat /tmp/v3/tests
cd /tmp/v3 && PYTHONPATH=src python -m tests.compat.write_v3
"""

import json
import os
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import torch
from lightning import LightningModule

import seqlab
from seqlab.cli import main, study
from tests.compat.recipes import SMALL
from tests.compat.recipes_v3 import CONFIGS, PLAIN_RUNS, RUNS, STUDY, SWEEPS, V3
from tests.compat.write_v2 import LEFT_OUT


def train(command):
    sys.argv = ["seqlab-train", "--config-dir", str(CONFIGS), *command.split()]
    main.run("train")


def metrics_in(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def interrupt_the_second_job(module, *args):
    if torch.initial_seed() == 2 and module.global_step == 2:
        os.kill(os.getpid(), signal.SIGTERM)


def write():
    expected = {"predictions": {}, "resumed": {}}
    for name, (recipe, inputs) in RUNS.items():
        train(f"{SMALL} {recipe} hydra.run.dir={name}")
        expected["predictions"][name] = seqlab.load(name).predict(inputs)
    for name, recipe in PLAIN_RUNS.items():
        train(f"{recipe} hydra.run.dir={name}")
    for name in *RUNS, *PLAIN_RUNS:
        more = "trainer.max_epochs=2 trust_checkpoint=true"
        train(f"ckpt_path={name}/checkpoints/last.ckpt {more} hydra.run.dir=more/{name}")
        expected["resumed"][name] = metrics_in(f"more/{name}")

    Path("study.yaml").write_text(json.dumps(STUDY))
    sys.argv = ["seqlab-study", "study.yaml"]
    study.main()

    for name, recipe in SWEEPS.items():
        train(f"{recipe} hydra.sweep.dir=whole/{name}")
        expected[name] = [metrics_in(f"whole/{name}/{job}") for job in "01"]
    LightningModule.on_train_batch_end = interrupt_the_second_job
    for name, recipe in SWEEPS.items():
        with suppress(SystemExit):
            train(f"{recipe} hydra.sweep.dir={name}")

    for name in *RUNS, *PLAIN_RUNS, *SWEEPS, "study":
        shutil.copytree(name, V3 / name, ignore=shutil.ignore_patterns(*LEFT_OUT))
    lines = (f"{json.dumps(key)}: {json.dumps(x)}" for key, x in expected.items())
    (V3 / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    sys.path.insert(0, str(Path.cwd()))
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write()
