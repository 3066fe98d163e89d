"""Check each method's config before any job of a study starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf, open_dict

from seqlab.cli.composing import config_folders
from seqlab.cli.composing.quoting import quote_text
from seqlab.cli.main import choose_builder, describe, importing_without_gc
from seqlab.cli.messages import explain
from seqlab.contracts import Direction
from seqlab.errors import InputError
from seqlab.reports.runs import Run
from seqlab.runs.builder import Builder
from seqlab.runs.job import Job
from seqlab.runs.status import Status
from seqlab.runs.train import settle
from seqlab.runs.watching import listening
from seqlab.settings.compare import Config, differences, flatten, override_key, within
from seqlab.settings.instantiate import check_targets
from seqlab.settings.redaction import redact
from seqlab.study.alike import changed_during_the_study, check_test_rows_are_apart
from seqlab.study.plan import Condition, Plan, Setup
from seqlab.study.ranges import choices_or_ends
from seqlab.training.monitoring import known_direction


class UnknownDirection(InputError):
    """A fault of the file's `metric`, though it shows in a method's config."""


class Recipe(NamedTuple):
    """What all jobs of one method in one condition share."""

    overrides: list[str]
    monitor: str
    monitor_direction: Direction
    metric_direction: Direction
    config: Config  # without the tuned settings
    rows: dict[str, Any]  # the fingerprints of its data, as the study starts
    has_scored_test: bool  # as far as `rows` shows
    varying: set[str]  # the settings that its jobs differ in: the tuned, and those that follow them
    launcher: str  # recipes for which this is equal can be launched together


def checked_recipe(plan: Plan, condition: Condition, method: str, job: Job) -> Recipe:
    """With both ends of each range that the method tunes."""
    overrides = plan.common + condition.overrides + plan.methods[method].overrides
    place = f", in the condition {condition.name}" if condition.name else ""
    with _at(f"methods.{method}", place):
        recipe = recipe_of(overrides, condition, job)
        if recipe.rows and not recipe.has_scored_test:
            raise InputError("The data has no test split with answers, and a study needs one.")
    for key, space in plan.spaces(method).items():
        recipe.varying.add(override_key(key))
        with _at(f"tune.{key}, for the method {method}", place):
            for value in choices_or_ends(space):
                typed = quote_text([*Setup(2, {key: value}).overrides])
                tuned, _ = _settled([*recipe.overrides, *typed], job)
                recipe.varying.update(differences(flatten(recipe.config), flatten(tuned)))
    return recipe


def recipe_of(overrides: list[str], condition: Condition, job: Job) -> Recipe:
    """The metric picks the best checkpoint and the best trial, unless monitor= is given."""
    overrides, monitor = quote_text(overrides), condition.validation_metric
    config, launcher = _settled(overrides, job)
    if config["monitor"] != monitor and "monitor" not in map(override_key, overrides):
        overrides = [f"monitor='{monitor}'", "monitor_mode=null", *overrides]
        config, _ = _settled(overrides, job)
    builder = _with_data(config, job)
    for hashes in (tests := builder.input_hashes()):
        check_test_rows_are_apart(*hashes)

    known = config["monitor_mode"] if config["monitor"] == monitor else None
    direction = condition.direction or known or _direction(builder, monitor, config)
    if config["monitor"] == monitor:
        overrides, mode = [*overrides, f"monitor_mode={direction}"], direction
    else:
        own = config["monitor"]
        mode = known_direction(own, config["monitor_mode"] or builder.direction(config, own))
    config, _ = _settled(overrides, job)
    return Recipe(
        overrides=overrides,
        monitor=config["monitor"],
        monitor_direction=mode,
        metric_direction=direction,
        config=config,
        rows=builder.rows,
        has_scored_test=bool(tests),
        varying={"seed", "test"},
        launcher=launcher,
    )


@contextmanager
def _at(key: str, place: str) -> Iterator[None]:
    """Has bad input name the key of the study's file that it came from."""
    try:
        yield
    except Exception as error:
        if message := explain(error):
            key = "metric" if isinstance(error, UnknownDirection) else key
            raise InputError(f"At {key}{place}: {message}") from error
        raise


def _settled(overrides: list[str], job: Job) -> tuple[Config, str]:
    """What a job would run with, once the values of its classes' arguments have been checked.

    Also all that Hydra takes from the command of a launch, and not from that of each job.
    """
    overrides = ["seed=1", *overrides]  # other settings may follow it, as in data.seed=${seed}
    composed = config_folders.composed("train", overrides, job.config_folders, with_hydra=True)
    composed.hydra.runtime.output_dir, composed.hydra.job.num = "unused", 0
    HydraConfig.instance().set_config(composed)  # for a config that has ${hydra:...}
    hydra = OmegaConf.to_container(composed.hydra)
    assert isinstance(hydra, dict)
    launcher = repr([hydra["job"]["config_name"], hydra["launcher"], hydra["overrides"]["hydra"]])
    with open_dict(composed):
        del composed["hydra"]
    resolved: Any = OmegaConf.to_container(composed, resolve=True)
    with importing_without_gc():
        builder = choose_builder(resolved)(describe(job, composed))
    with listening():
        check_targets(config := settle(resolved, builder))
    builder.check_data_settings(config)
    return config, launcher


def _with_data(config: Config, job: Job) -> Builder:
    builder = choose_builder(config)(job)
    builder.read_data(config)
    return builder


def check_rows_are_unchanged(recipe: Recipe, runs: list[Run], job: Job) -> None:
    """Runs cannot always be checked against each other: two methods may read other columns."""
    versions = [_with_data(recipe.config, job).rows]
    versions += [run.status.data for run in runs if reads_the_rows_of(recipe, run.status)]
    for rows in filter(None, versions):
        if changed := differences(recipe.rows, rows):
            raise changed_during_the_study(f"The data's {next(iter(changed))} split")


def reads_the_rows_of(recipe: Recipe, status: Status) -> bool:
    """A tuned setting, or one that follows the seed, may give a job other rows."""
    changed = differences(redact(flatten(recipe.config)), status.settings)
    return not any(within(key, "data", "task") for key in changed)


def _direction(builder: Builder, monitor: str, config: Config) -> Direction:
    if (direction := builder.direction(config, monitor)) is None:
        raise UnknownDirection(
            f"Nothing says whether a lower or a higher {monitor} is better: check the name, or "
            "add direction: min or direction: max."
        )
    return direction
