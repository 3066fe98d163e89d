"""Check each method's config before any job of a study starts."""

from typing import Any, NamedTuple

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf, open_dict

from seqlab.cli import resume
from seqlab.cli.main import describe
from seqlab.cli.messages import explain
from seqlab.cli.quoting import quote_text
from seqlab.contracts import Direction
from seqlab.errors import InputError
from seqlab.runs import build, plain_module
from seqlab.runs.direction import direction_in_advance
from seqlab.runs.job import Job
from seqlab.runs.reads.hook import listening
from seqlab.runs.train import settle
from seqlab.settings.compare import Config, differences, override_key
from seqlab.settings.instantiate import check_targets
from seqlab.study.alike import changed_during_the_study, check_test_rows_are_apart
from seqlab.study.plan import Plan, Setup
from seqlab.study.ranges import choices_or_ends


class Recipe(NamedTuple):
    overrides: list[str]  # of all the method's jobs
    monitor: str
    monitor_direction: Direction
    metric_direction: Direction
    config: Config  # without the tuned settings
    rows: dict[str, Any]  # the fingerprints of its data, as the study starts


def checked_recipe(plan: Plan, method: str, job: Job) -> Recipe:
    """The plan's metric picks the best checkpoint and the best trial, unless monitor= is given."""
    overrides, where = quote_text(plan.common + plan.methods[method].overrides), f"methods.{method}"
    try:
        config, monitor = _settled(overrides, job), plan.validation_metric
        if config["monitor"] != monitor and "monitor" not in map(override_key, overrides):
            overrides = [f"monitor='{monitor}'", "monitor_mode=null", *overrides]
            config = _settled(overrides, job)
        rows = _checked_rows(config)

        where = "metric"
        known = config["monitor_mode"] if config["monitor"] == monitor else None
        direction = plan.direction or known or _direction(monitor, config)
        if config["monitor"] == monitor:
            overrides, mode = [*overrides, f"monitor_mode={direction}"], direction
        else:
            mode = config["monitor_mode"] or direction_in_advance(
                config["monitor"], config.get("task")
            )

        for key, space in plan.spaces(method).items():
            where = f"tune.{key}, for the method {method}"
            for value in choices_or_ends(space):
                _settled([*overrides, *quote_text([*Setup(1, {key: value}).overrides])], job)
    except Exception as error:
        if message := explain(error):
            raise InputError(f"At {where}: {message}") from error
        raise
    return Recipe(overrides, config["monitor"], mode, direction, config, rows)


def _settled(overrides: list[str], job: Job) -> Config:
    """What a job would run with, once the values of its classes' arguments have been checked."""
    overrides = ["seed=1", *overrides]  # other settings may follow it, as in data.seed=${seed}
    composed = resume.composed("train", overrides, job.config_folders, with_hydra=True)
    composed.hydra.runtime.output_dir, composed.hydra.job.num = "unused", 0
    HydraConfig.instance().set_config(composed)  # for a config that has ${hydra:...}
    with open_dict(composed):
        del composed["hydra"]
    resolved: Any = OmegaConf.to_container(composed, resolve=True)
    with listening():
        check_targets(config := settle(resolved, describe(job, composed)))
    if not plain_module.is_plain(config):
        build.build_data(config)
    return config


def _checked_rows(config: Config) -> dict[str, Any]:
    if plain_module.is_plain(config):
        return {}
    data = build.build_data(config)
    if not (tests := [data.split(x) for x in data.test_splits if data.split(x).is_scored]):
        raise InputError("The data has no test split with answers, and a study needs one.")
    train, validation = (data.split(x).scan.input_hashes for x in ("train", "validation"))
    for test in tests:
        check_test_rows_are_apart(train, validation, test.scan.input_hashes)
    return data.fingerprints()


def check_rows_are_unchanged(recipe: Recipe) -> None:
    """Runs cannot always be checked against each other: two methods may read other columns."""
    if recipe.rows:
        for split in differences(recipe.rows, build.build_data(recipe.config).fingerprints()):
            raise changed_during_the_study(f"The data's {split} split")


def _direction(monitor: str, config: Config) -> Direction:
    try:
        return direction_in_advance(monitor, config.get("task"))
    except InputError as error:
        raise InputError(
            f"Nothing says whether a lower or a higher {monitor} is better: check the name, or "
            "add direction: min or direction: max."
        ) from error
