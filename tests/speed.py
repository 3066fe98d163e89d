"""Leave out fixed costs that make up much of a short run, and that no test is about.

Tests that start a command in a new interpreter run without any of this.
"""

import gc
import os
import pickle
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from omegaconf import OmegaConf

from seqlab.cli.composing import config_folders, resume
from seqlab.runs import provenance
from seqlab.settings import code

TASKS = Path(code.__file__).parents[1] / "tasks"


def speed_up():
    gc.freeze()  # or each collection would walk all the objects of the libraries
    gc.set_threshold(50_000)
    os.fsync = lambda file: None  # a test's checkpoints are deleted before they need reach the disk
    _remember_compositions()


@cache
def _remember_compositions():
    """Hydra parses and merges the same files for each command. These caches go by their content."""
    parsed, merged = {}, {}

    def load(file, load=OmegaConf.load):
        if not hasattr(file, "seek"):
            return load(file)
        if (text := file.read()) not in parsed:
            file.seek(0)
            parsed[text] = pickle.dumps(load(file))
        return pickle.loads(parsed[text])

    def merge(loader, defaults, repo, merge=ConfigLoaderImpl._compose_config_from_defaults_list):
        if any(x.config_path == resume.NAME for x in defaults):
            return merge(loader, defaults, repo)
        files = [repo.load_config(x.config_path) for x in defaults]
        pairs = zip(defaults, files, strict=True)
        key = tuple((x.config_path, x.package, repr(file.config)) for x, file in pairs)
        if key not in merged:
            merged[key] = pickle.dumps(merge(loader, defaults, repo))
        return pickle.loads(merged[key])

    def get_mode(hydra, config_name, overrides, get_mode=Hydra.get_mode):
        """Hydra composes the whole config once more only to see whether it asks for a sweep."""
        may_ask = any(x.lstrip("+").startswith(("hparams_search", "hydra.mode")) for x in overrides)
        return get_mode(hydra, config_name, overrides) if may_ask else None

    OmegaConf.load, Hydra.get_mode = staticmethod(load), get_mode
    ConfigLoaderImpl._compose_config_from_defaults_list = merge


def warm_up():
    """In the server that processes are forked from: what each of them would otherwise do again."""
    speed_up()
    families = [f"seqlab.tasks.{x.parent.name}" for x in TASKS.glob("*/__init__.py")]
    for name in *families, "seqlab.runs.evaluate", "seqlab.task_runs.builder", "torch._dynamo":
        import_module(name)
    code.code_of_job(["seqlab.runs.train", "seqlab.task_runs.builder", *families])
    provenance._packages()
    with suppress(Exception):  # a copy of the project may lack this model
        config_folders.composed("train", ["experiment=toy_bow"], [TASKS.parents[2] / "configs"])
