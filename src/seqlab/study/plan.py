"""What a study's file says, and the jobs that follow from it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from scipy.stats import qmc

from seqlab.contracts import Direction
from seqlab.errors import InputError
from seqlab.reports.runs import Run
from seqlab.reports.tuning import best_index
from seqlab.settings.compare import map_texts, override_key, within
from seqlab.settings.migration import FORMAT_VERSION, balances_choices
from seqlab.settings.redaction import redact_text
from seqlab.study.ranges import Space, as_typed, balanced_values, value_at

Model = TypeVar("Model", bound=BaseModel)

AVERAGE = "average"  # the name of the table's last column
MOST_SEEDS = 1000  # search n has the seed n, and its final run the seed 1000 + n
MOST_TRIALS = 1000  # of one search
RESERVED = ["seed", "test", "ckpt_path", "hparams_search", "hydra.sweep", "hydra.run", "hydra.mode"]
RESERVED += ["hydra.sweeper", "hydra/sweeper"]


def _not_reserved(override: str) -> str:
    if within(key := override_key(override), *RESERVED):
        raise ValueError(f"the command itself decides {key}, so remove it")
    return override


Override = Annotated[str, AfterValidator(_not_reserved)]


class Method(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    overrides: list[Override] = []
    tune: dict[Override, Space] = {}  # settings of its own, or other ranges for the shared ones


def _as_method(entry: Any) -> Any:
    return entry if isinstance(entry, dict) else {"overrides": [] if entry is None else entry}


class Across(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    overrides: list[Override] = []
    metric: str | None = None
    direction: Direction | None = None


class Condition(NamedTuple):
    """A column of the table: an entry of `across`, at a value of `along`."""

    name: str  # empty in a study that has neither
    across: str
    size: float | None  # the value of `along`
    overrides: list[str]
    metric: str
    direction: Direction | None

    @property
    def test_metric(self) -> str:
        """A module that logs test_NAME in place of test/NAME is given by that whole name."""
        return self.metric if re.match("test[/_]", self.metric) else f"test/{self.metric}"

    @property
    def validation_metric(self) -> str:
        """val/NAME for test/NAME and for test_news/NAME, and val_NAME for test_NAME."""
        return re.sub("^test(_[^/]*(?=/))?", "val", self.test_metric)


def _checked_sizes(along: dict[str, list[float]]) -> dict[str, list[float]]:
    if len(along) > 1 or any(len(set(sizes)) < max(len(sizes), 2) for sizes in along.values()):
        raise ValueError("name one setting and several different numbers, as in {width: [8, 32]}")
    # YAML reads 1e6 as a float, and most sizes have to be whole numbers.
    return {key: sorted(int(x) if x == int(x) else x for x in along[key]) for key in along}


class Setup(NamedTuple):
    """What sets a job apart from the other jobs of its method."""

    seed: int
    values: dict[str, Any]

    @property
    def overrides(self) -> tuple[str, ...]:
        return *(f"{key}={as_typed(x)}" for key, x in self.values.items()), f"seed={self.seed}"


class Plan(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    output: Annotated[str, Field(min_length=1)]
    common: list[Override] = []
    methods: Annotated[
        dict[str, Annotated[Method, BeforeValidator(_as_method)]], Field(min_length=2)
    ]
    tune: dict[Override, Space] = {}
    trials: Annotated[int, Field(ge=1, le=MOST_TRIALS)] = 8
    seeds: Annotated[int, Field(ge=2, le=MOST_SEEDS)] = 5
    searches: Literal[1] | None = None  # by default, one for each seed
    across: dict[str, Annotated[Across, BeforeValidator(_as_method)]] = {}
    along: Annotated[dict[Override, list[int | float]], AfterValidator(_checked_sizes)] = {}
    average: bool = True  # over the conditions
    compare: list[Annotated[list[str], Field(min_length=2, max_length=2)]] = []
    keep_trial_weights: bool = False
    metric: str | None = None  # needed unless each entry of `across` has its own
    direction: Direction | None = None  # needed if the metric does not say which is better
    margin: Annotated[float, Field(gt=0)] | None = None
    _format_version: int = FORMAT_VERSION

    def started_under(self, format_version: int) -> "Plan":
        """The plan for a folder of that format, whose finished trials it has to find again."""
        plan = self.model_copy()
        plan._format_version = format_version
        return plan

    @property
    def format_version(self) -> int:
        return self._format_version

    def as_stored(self) -> dict[str, Any]:
        """Without secrets. A key that plans of format 3 lack is left out unless it is used."""
        later = {"across", "along", "average", "compare", "keep_trial_weights"}
        unused = later - self.model_dump(exclude_defaults=True).keys()
        return dict(map_texts(self.model_dump(exclude=unused), redact_text))

    @property
    def along_key(self) -> str | None:
        return next(iter(self.along), None)

    @property
    def along_name(self) -> str | None:
        """The setting of `along` as a report shows it, without Hydra's + for a new key."""
        return self.along_key and self.along_key.lstrip("+")

    @property
    def conditions(self) -> list[Condition]:
        key, found = self.along_key, []
        for name, own in (self.across or {"": Across()}).items():
            # The plan's direction is that of the plan's metric.
            has_plans_metric = own.metric in (None, self.metric) or self.metric is None
            direction = own.direction or (self.direction if has_plans_metric else None)
            for size in self.along[key] if key else [None]:
                label = name if size is None else f"{name} {size}".strip()
                overrides = own.overrides if size is None else [*own.overrides, f"{key}={size}"]
                metric = own.metric or self.metric or ""
                found.append(Condition(label, name, size, overrides, metric, direction))
        return found

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Each test, as a method and the one that it is set against."""
        baseline, *others = self.methods
        pairs = [(method, baseline) for method in others]
        for method, against in self.compare:
            if (method, against) not in pairs and (against, method) not in pairs:
                pairs.append((method, against))
        return pairs

    def spaces(self, method: str) -> dict[str, Space]:
        return self.tune | self.methods[method].tune

    def trials_of(self, method: str) -> list[list[Setup]]:
        """For each search. A point that occurs twice in it is one trial.

        A Halton sequence keeps its points when it gets longer or gains a dimension. So more trials
        reuse the finished ones, and a method's own settings leave the shared ones as they are.
        """
        spaces, searches = self.spaces(method), []
        for seed in range(1, (self.searches or self.seeds) + 1):
            points = qmc.Halton(len(spaces), rng=seed).random(self.trials).tolist()
            if balances_choices(self.format_version):
                values = balanced_values([*spaces.values()], points)
            else:
                values = [[*map(value_at, spaces.values(), point)] for point in points]
            setups = (Setup(seed, dict(zip(spaces, x, strict=True))) for x in values)
            searches.append(list({setup.overrides: setup for setup in setups}.values()))
        return searches

    def finals_of(
        self,
        method: str,
        scores: Sequence[Sequence[float | None]],
        direction: Direction,
        condition: str = "",
    ) -> list[Setup]:
        """Each search's winner under a fresh seed. `scores` are those of `trials_of`."""
        winners: list[dict[str, Any]] = []
        for trials, own in zip(self.trials_of(method), scores, strict=True):
            if (index := best_index(own, direction)) is None:
                search = f"search {len(winners) + 1}" + (f" of {condition}" if condition else "")
                raise InputError(
                    f"The method {method} has no good trial in {search}, where all {len(own)} "
                    "diverged: change its ranges under tune."
                )
            winners.append(trials[index].values)
        return [Setup(MOST_SEEDS + i + 1, winners[i % len(winners)]) for i in range(self.seeds)]


def validated(model: type[Model], content: dict[str, Any], file: object) -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda x: x["type"] != "extra_forbidden")
        key = ".".join(str(x) for x in fault["loc"] if x != "[key]")
        reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if fault["type"] == "extra_forbidden":
            sections: dict[Any, type[BaseModel]] = {"methods": Method, "across": Across}
            known = (
                sections.get(fault["loc"][0], model) if fault["loc"][1:] else model
            ).model_fields
            reason = f"there is no such key, only {', '.join(known)}"
        raise InputError(f"{file}, at {key}: {reason}.") from error


def parse_plan(content: dict[str, Any], file: object) -> Plan:
    plan = validated(Plan, content, file)
    if untuned := [name for name in plan.methods if not plan.spaces(name)]:
        raise InputError(f"{file}, at tune: {untuned[0]} has no setting to tune, so add one.")
    for key, reason in _faults(plan):
        raise InputError(f"{file}, at {key}: {reason}.")
    return plan


def _faults(plan: Plan) -> Iterator[tuple[str, str]]:
    """Those that involve several keys, each with the key to correct."""
    for method, against in plan.compare:
        if method == against or not {method, against} <= plan.methods.keys():
            yield "compare", f"a pair is two of {', '.join(plan.methods)}, not {method, against}"
    if reserved := {"", AVERAGE} & {name.strip().lower() for name in plan.across}:
        yield "across", f"a condition cannot be called {min(reserved)!r}, so rename it"
    for name, own in plan.across.items():
        if plan.along_key and override_key(plan.along_key) in map(override_key, own.overrides):
            yield f"across.{name}", f"along sets {plan.along_key} already, so remove it"
    for condition in plan.conditions:
        if not condition.metric:
            yield "metric", "name the figure to compare, as in metric: acc"
        taken = set(map(override_key, condition.overrides))
        for name, entry in plan.methods.items():
            for key in taken & set(map(override_key, [*entry.overrides, *plan.spaces(name)])):
                fault = (
                    f"the method sets or tunes {key}, and so does the condition {condition.name}"
                )
                yield f"methods.{name}", f"{fault}. All methods need the same conditions"


@dataclass
class Search:
    runs: list[Run]
    monitor: str
    direction: Direction  # of `monitor`
    scores: list[list[float | None]]  # as `Plan.trials_of` has the trials
    finals: list[Setup]  # the final runs that they call for


Searches = dict[tuple[str, str], Search]  # by condition and method


def cell_name(condition: str, method: str) -> str:
    """As in "Muon in irony". In a study without conditions, the method alone."""
    return f"{method} in {condition}" if condition else method
