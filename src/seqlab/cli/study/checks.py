"""Check each method's config before any job of a study starts."""

from typing import Any, NamedTuple

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf, open_dict

from seqlab.cli.composing import config_folders
from seqlab.cli.composing.quoting import quote_text
from seqlab.cli.main import choose_builder, describe, importing_without_gc
from seqlab.cli.messages import explain
from seqlab.contracts import Direction
from seqlab.errors import InputError
from seqlab.runs.builder import Builder
from seqlab.runs.job import Job
from seqlab.runs.train import settle
from seqlab.runs.watching import listening
from seqlab.settings.compare import Config, differences, override_key
from seqlab.settings.instantiate import check_targets
from seqlab.study.alike import changed_during_the_study, check_test_rows_are_apart
from seqlab.study.plan import Plan, Setup
from seqlab.study.ranges import choices_or_ends
from seqlab.training.monitoring import known_direction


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
        builder = _with_data(config, job)
        for hashes in builder.input_hashes():
            check_test_rows_are_apart(*hashes)

        where = "metric"
        known = config["monitor_mode"] if config["monitor"] == monitor else None
        direction = plan.direction or known or _direction(builder, monitor, config)
        if config["monitor"] == monitor:
            overrides, mode = [*overrides, f"monitor_mode={direction}"], direction
        else:
            own = config["monitor"]
            mode = known_direction(own, config["monitor_mode"] or builder.direction(config, own))

        for key, space in plan.spaces(method).items():
            where = f"tune.{key}, for the method {method}"
            for value in choices_or_ends(space):
                _settled([*overrides, *quote_text([*Setup(1, {key: value}).overrides])], job)
    except Exception as error:
        if message := explain(error):
            raise InputError(f"At {where}: {message}") from error
        raise
    return Recipe(overrides, config["monitor"], mode, direction, config, builder.rows)


def _settled(overrides: list[str], job: Job) -> Config:
    """What a job would run with, once the values of its classes' arguments have been checked."""
    overrides = ["seed=1", *overrides]  # other settings may follow it, as in data.seed=${seed}
    composed = config_folders.composed("train", overrides, job.config_folders, with_hydra=True)
    composed.hydra.runtime.output_dir, composed.hydra.job.num = "unused", 0
    HydraConfig.instance().set_config(composed)  # for a config that has ${hydra:...}
    with open_dict(composed):
        del composed["hydra"]
    resolved: Any = OmegaConf.to_container(composed, resolve=True)
    with importing_without_gc():
        builder = choose_builder(resolved)(describe(job, composed))
    with listening():
        check_targets(config := settle(resolved, builder))
    builder.check_data_settings(config)
    return config


def _with_data(config: Config, job: Job) -> Builder:
    builder = choose_builder(config)(job)
    builder.read_data(config)
    return builder


def check_rows_are_unchanged(recipe: Recipe, job: Job) -> None:
    """Runs cannot always be checked against each other: two methods may read other columns."""
    if changed := differences(recipe.rows, _with_data(recipe.config, job).rows):
        raise changed_during_the_study(f"The data's {next(iter(changed))} split")


def _direction(builder: Builder, monitor: str, config: Config) -> Direction:
    if (direction := builder.direction(config, monitor)) is None:
        raise InputError(
            f"Nothing says whether a lower or a higher {monitor} is better: check the name, or "
            "add direction: min or direction: max."
        )
    return direction
