"""Write v1/ with the code of commit 6d38b10. The files are kept, so this need not run again.

git worktree add /tmp/v1 6d38b10
PYTHONPATH=/tmp/v1/src python -m tests.compat.write_v1
"""

import ast
import inspect
import json
import os
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import seqlab
from seqlab.cli import main
from seqlab.tasks.classification import Classification
from tests.compat.recipes import PROGRAMS, RUNS, SMALL, SWEEP, TEXTS, V1

# They describe the machine, and no command reads them back.
LEFT_OUT = ".hydra", "*.log", "*.png", "*.lock", "provenance*", "git*.diff", "multirun.yaml"


def train(command):
    sys.argv = ["seqlab-train", *command.split()]
    main.run("train")


def metrics_of(command, folder):
    train(f"{command} hydra.run.dir={folder}")
    return json.loads(Path(folder, "metrics.json").read_text())


def parameters(thing):
    """None for a value that is no function or class of ours."""
    function = thing.__init__ if inspect.isclass(thing) else thing
    if not inspect.isroutine(function) or not getattr(thing, "__module__", "").startswith("seqlab"):
        return None
    if inspect.isclass(thing) and issubclass(thing, tuple):
        return list(thing._fields)
    found = inspect.signature(function).parameters.values()
    return [p.name for p in found if p.kind is p.POSITIONAL_OR_KEYWORD and p.name != "self"]


def public_names():
    """Each public name that a module or one of its classes defines, with its parameters."""
    from seqlab.scaffold.prune_tests import defined_names

    def defined(node):
        own = (x for x in node.body if not isinstance(x, ast.Import | ast.ImportFrom | ast.If))
        valued = (x for x in own if not (isinstance(x, ast.AnnAssign) and x.value is None))
        return [(name, x) for x in valued for name in sorted(defined_names(x)) if name[0] != "_"]

    names, top = {}, Path(seqlab.__file__).parent
    for path in sorted(top.rglob("[!_]*.py")):
        module = import_module(".".join(path.relative_to(top.parent).with_suffix("").parts))
        for name, node in defined(ast.parse(path.read_text())):
            if hasattr(module, name):
                names[f"{module.__name__}:{name}"] = parameters(thing := getattr(module, name))
            for member, _ in defined(node) if isinstance(node, ast.ClassDef) else []:
                if hasattr(thing, member):
                    names[f"{module.__name__}:{name}.{member}"] = parameters(getattr(thing, member))
    return names


def interrupt_the_second_job(task, *args):
    if task.stamp["seqlab"]["config"]["seed"] == 2 and task.global_step == 2:
        os.kill(os.getpid(), signal.SIGTERM)


def write():
    expected = {"predictions": {}, "resumed": {}}
    for name, recipe in RUNS.items():
        train(f"{SMALL} {recipe} hydra.run.dir={name}")
        expected["predictions"][name] = seqlab.load(name, trust_checkpoint=True).predict(TEXTS)
        more = f"ckpt_path={name}/checkpoints/last.ckpt trainer.max_epochs=2 trust_checkpoint=true"
        expected["resumed"][name] = metrics_of(more, f"more/{name}")
    expected["programs"] = {
        name: metrics_of(f"{SMALL} {recipe}", f"own/{name}") for name, recipe in PROGRAMS.items()
    }
    train(SWEEP.replace("dir=sweep", "dir=whole"))
    expected["sweep"] = [json.loads(Path(f"whole/{x}/metrics.json").read_text()) for x in "01"]
    Classification.on_train_batch_end = interrupt_the_second_job
    with suppress(SystemExit):
        train(SWEEP)
    del Classification.on_train_batch_end

    for name in *RUNS, "sweep":
        shutil.copytree(name, V1 / name, ignore=shutil.ignore_patterns(*LEFT_OUT))
    for name, content in ("expected", expected), ("names", public_names()):
        lines = (f"{json.dumps(key)}: {json.dumps(x)}" for key, x in content.items())
        (V1 / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    sys.path.insert(0, str(Path.cwd()))
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write()
