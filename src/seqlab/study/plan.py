"""What a study's file says, and the jobs that follow from it."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from scipy.stats import qmc

from seqlab.contracts import Direction
from seqlab.errors import InputError
from seqlab.reports.tuning import best_index
from seqlab.settings.compare import override_key, within
from seqlab.settings.migration import FORMAT_VERSION, balances_choices
from seqlab.study.ranges import Space, as_typed, balanced_values, value_at

MOST_SEEDS = 1000  # search n has the seed n, and its final run the seed 1000 + n
MOST_TRIALS = 1000  # of one search
RESERVED = ["seed", "test", "ckpt_path", "hparams_search", "hydra.sweep", "hydra.run", "hydra.mode"]
RESERVED += ["hydra.sweeper", "hydra/sweeper"]


def _not_reserved(override: str) -> str:
    if within(key := override_key(override), *RESERVED):
        raise ValueError(f"the study itself decides {key}, so remove it")
    return override


Override = Annotated[str, AfterValidator(_not_reserved)]


class Method(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    overrides: list[Override] = []
    tune: dict[Override, Space] = {}  # settings of its own, or other ranges for the shared ones


def _as_method(entry: Any) -> Any:
    return entry if isinstance(entry, dict) else {"overrides": [] if entry is None else entry}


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
    metric: str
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

    @property
    def test_metric(self) -> str:
        """A module that logs test_NAME in place of test/NAME is given by that whole name."""
        return self.metric if re.match("test[/_]", self.metric) else f"test/{self.metric}"

    @property
    def validation_metric(self) -> str:
        """val/NAME for test/NAME and for test_news/NAME, and val_NAME for test_NAME."""
        return re.sub("^test(_[^/]*(?=/))?", "val", self.test_metric)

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
        self, method: str, scores: Sequence[Sequence[float | None]], direction: Direction
    ) -> list[Setup]:
        """Each search's winner under a fresh seed. `scores` are those of `trials_of`."""
        winners: list[dict[str, Any]] = []
        for trials, own in zip(self.trials_of(method), scores, strict=True):
            if (index := best_index(own, direction)) is None:
                raise InputError(
                    f"The method {method} has no good trial in search {len(winners) + 1}, where "
                    f"all {len(own)} diverged: change its ranges under tune."
                )
            winners.append(trials[index].values)
        return [Setup(MOST_SEEDS + i + 1, winners[i % len(winners)]) for i in range(self.seeds)]


def parse_plan(content: dict[str, Any], file: object) -> Plan:
    try:
        plan = Plan.model_validate(content)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda x: x["type"] != "extra_forbidden")
        key = ".".join(str(x) for x in fault["loc"] if x != "[key]")
        reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if fault["type"] == "extra_forbidden":
            known = (Method if len(fault["loc"]) > 1 else Plan).model_fields
            reason = f"there is no such key, only {', '.join(known)}"
        raise InputError(f"{file}, at {key}: {reason}.") from error
    if untuned := [name for name in plan.methods if not plan.spaces(name)]:
        raise InputError(f"{file}, at tune: {untuned[0]} has no setting to tune, so add one.")
    return plan
