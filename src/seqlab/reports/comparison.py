"""Each group's difference from a baseline, by the test that its runs allow."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import field as with_default
from itertools import product
from typing import Any

import numpy as np

from seqlab.errors import InputError
from seqlab.reports import significance
from seqlab.reports.bootstrap import RESAMPLES, Scorer, groups_of, resampled
from seqlab.reports.rows import on_same_rows
from seqlab.reports.runs import Run
from seqlab.reports.significance import Difference
from seqlab.reports.stored_metrics import Record, metric_for
from seqlab.reports.summary import Group

Key = tuple[Any, str]  # a run's folder, and one of its metrics

_BOOTSTRAP = f"paired bootstrap over the rows ({RESAMPLES:,} resamples)"
ROWS_AND_SEEDS = f"{_BOOTSTRAP} plus the variance between seeds, in a Cochran-Cox t-test"
ROWS = f"{_BOOTSTRAP} in a t-test; with one seed each, it compares two models and not two recipes"
SACRE = (
    f"sacreBLEU's {_BOOTSTRAP}, which is close to one-sided, so a mark also needs an interval that "
    "excludes 0; with one seed each, it compares two models and not two recipes"
)
SEEDS = "Welch's t-test over the seeds alone, since the stored predictions do not give this figure"
OTHER_ROWS = "Welch's t-test over the seeds alone, since each seed has its own rows"
FOLDS = "Nadeau and Bengio's corrected t-test over the folds"
UNTESTED = "no test, for want of seeds that differ and of predictions that give this figure"


@dataclass
class Comparison:
    baselines: list[Group]  # one for each set of rows
    # Both by a group's name and a metric.
    differences: dict[tuple[str, str], Difference] = with_default(default_factory=dict)
    methods: dict[tuple[str, str], str] = with_default(default_factory=dict)
    verdicts: dict[str, str] = with_default(default_factory=dict)  # of a study, by a group's name

    def of(self, group: Group, metric: str) -> Difference | None:
        return self.differences.get((group.name, metric))

    def is_significant(self, group: Group, metric: str) -> bool:
        found = self.of(group, metric)
        return found is not None and found.is_significant

    def notes(self) -> list[str]:
        """The method, to go under a table."""
        used: dict[str, dict[str, None]] = defaultdict(dict)
        for (_, metric), method in self.methods.items():
            used[method][metric] = None
        names = " or ".join(x.name for x in self.baselines)
        names += ", whichever has the same rows" if self.baselines[1:] else ""
        first = (
            f"Differences are from {names}, each with its own 95% interval. For each "
            "metric, p-values are corrected for the number of groups by Holm's method; * marks "
            f"p < {significance.LEVEL}."
        )
        return [first, *(f"{', '.join(names)}: {method}." for method, names in used.items())]


def find_baselines(groups: Sequence[Group], settings: Sequence[str]) -> list[Group]:
    """The groups that have all these `key=value`. There may be one for each set of rows."""
    wanted = [setting.lstrip("+").partition("=")[::2] for setting in settings]
    found = [x for x in groups if all(_equal(x.value_of(key), value) for key, value in wanted)]
    if not 0 < len(found) < len(groups):
        raise InputError(
            f"--baseline {' '.join(settings)} fits {len(found)} of the {len(groups)} groups, and "
            f"has to name one of several. Give the settings of one of these: {_names(groups)}."
        )
    for group in found:
        if not group.counts["finished"]:
            raise InputError(f"The baseline, {group.name}, has no finished run: name another.")
    return found


def _names(groups: Sequence[Group]) -> str:
    return "; ".join(group.name for group in groups)


def _equal(value: str | None, typed: str) -> bool:
    try:
        return value == typed or float(value or "") == float(typed)  # 1e-3 is 0.001
    except ValueError:
        return False


def compare(
    groups: Sequence[Group],
    baselines: Sequence[Group],
    metrics: Sequence[str],
    rows: "ScoredRows | None" = None,
) -> Comparison:
    """Each group with the one of `baselines` that was scored on the same rows.

    `rows` are those of the metrics' split, if the caller has resampled them already.
    """
    comparison, scored = Comparison(list(baselines)), dict[str, ScoredRows]()
    for prefix in dict.fromkeys(metric.partition("/")[0] for metric in metrics):
        names = [metric for metric in metrics if metric.partition("/")[0] == prefix]
        scored |= dict.fromkeys(names, rows or ScoredRows(groups, prefix, names))
    finished = [group for group in groups if group.counts["finished"]]
    baseline_of = {x.name: _baseline_for(x, baselines, metrics) for x in finished}
    for metric, baseline in product(scored, baselines):
        tested: dict[tuple[str, str], float] = {}
        for group in finished:
            is_paired = group is not baseline and baseline_of[group.name] is baseline
            if is_paired and baseline.values(metric) and group.values(metric):
                key = group.name, metric
                found, comparison.methods[key] = scored[metric].difference(baseline, group, metric)
                comparison.differences[key] = found
                tested |= {} if found.p is None else {key: found.p}
        for key, p in zip(tested, significance.holm([*tested.values()]), strict=True):
            comparison.differences[key] = comparison.differences[key]._replace(p=p)
    return comparison


def _baseline_for(group: Group, baselines: Sequence[Group], metrics: Sequence[str]) -> Group | None:
    """None if the group shares no figure with any of them."""
    alike, unlike = [], []
    for baseline in baselines:
        shared = [x for x in metrics if baseline.values(x) and group.values(x)]
        if differing := [x for x in shared if not on_same_rows(baseline, group, x)]:
            unlike.append((baseline, differing[0]))
        elif shared:
            alike.append(baseline)
    if alike[1:]:
        raise InputError(
            f"--baseline fits {len(alike)} groups that were scored on the same rows, and has to "
            f"name one of them. Give the settings of one of these: {_names(alike)}."
        )
    if unlike and not alike:
        baseline, metric = unlike[0]
        raise InputError(
            f"The runs of {group.name} and of {baseline.name} were scored on different rows for "
            f"{metric}, so their figures cannot be compared: score them on the same rows with "
            "seqlab-eval, or choose another split, as in --metrics 'test/*'."
        )
    return alike[0] if alike else None


class ScoredRows:
    """What all runs predicted on one split. Of each run, only what its scorers need is kept."""

    def __init__(self, groups: Sequence[Group], prefix: str, metrics: Sequence[str]) -> None:
        self.prefix = prefix
        self.rows: dict[Any, str] = {}  # by folder, their digest
        self.groups: dict[str, np.ndarray] = {}  # by that digest, the group of each row
        self.samples: dict[Key, np.ndarray] = {}  # a figure on each bootstrap sample
        self.from_sacre: set[Key] = set()  # whose published p-values come from sacreBLEU's test
        scorers: dict[str, dict[Scorer, dict[Key, str]]] = defaultdict(dict)  # by the digest
        for run in (run for group in groups for run in group.scored_on(prefix)):
            if records := run.predictions(prefix):
                digest = run.digest_of_rows(prefix, records) or ""
                self.rows[run.folder], self.groups[digest] = digest, groups_of(records)
                stored = run.resampled()
                self.samples |= {(run.folder, x): np.array(stored[x]) for x in stored}
                scorers[digest] |= _scorers(run, records, [x for x in metrics if x not in stored])
        for digest, own in scorers.items():
            for scorer, samples in zip(own, resampled([*own], self.groups[digest]), strict=True):
                for key, figure in own[scorer].items():
                    self.samples[key] = np.array([figures[figure] for figures in samples])
                    self.from_sacre |= {key} if hasattr(scorer.metric, "signature") else set()

    def difference(self, baseline: Group, group: Group, metric: str) -> tuple[Difference, str]:
        """With the method that gave it."""
        folds = [x.by_fold(metric) for x in (baseline, group)]
        shared = [fold for fold in folds[0] if fold in folds[1]]
        if self.prefix == "val" and len(shared) > 1:
            diffs = [folds[1][fold] - folds[0][fold] for fold in shared]
            return significance.difference_over_folds(diffs), FOLDS

        sides = [x.values(metric) for x in (baseline, group)]  # each a score by folder
        old, new = (list(side.values()) for side in sides)
        keys = [[(folder, metric) for folder in side] for side in sides]
        if not all(key in self.samples for side in keys for key in side):
            found = significance.difference_of_means(old, new)
            return found, UNTESTED if found.p is None else SEEDS
        if len({self.rows[folder] for side in sides for folder in side}) > 1:
            found = significance.difference_of_means(old, new)
            return found, UNTESTED if found.p is None else OTHER_ROWS
        means = [np.mean([self.samples[key] for key in side], axis=0) for side in keys]
        first, diffs = keys[0][0], means[1] - means[0]
        of_rows = self.groups[self.rows[first[0]]]
        if (count := int(of_rows.max()) + 1) == 1 < len(of_rows):
            raise InputError(
                f"All rows in {self.prefix}/ are in one group, so they cannot be resampled: score "
                "them with another data.group_column, or with none."
            )
        found = significance.difference_of_means(old, new, diffs, count)
        method = ROWS_AND_SEEDS if len(old) + len(new) > 2 else ROWS
        if method == ROWS and first in self.from_sacre:
            found = found._replace(p=significance.koehn_p_value(found.diff, diffs))
            method = SACRE
        if count < len(of_rows):
            method += f"; the rows were resampled in {count:,} groups"
        return found, method


def _scorers(run: Run, records: list[Record], names: list[str]) -> dict[Scorer, dict[Key, str]]:
    """For each scorer, the run's figures that it recomputes, and the name that it gives each.

    A task may compute another figure under a known name, so the values have to agree too.
    """
    made: list[tuple[str, Scorer]] = []  # a metric with several figures reads the records once
    found: dict[Scorer, dict[Key, str]] = defaultdict(dict)
    for name in filter(lambda x: run.metrics.get(x) is not None, names):
        figure, signature = name.partition("/")[2], run.detail(name, "signature") or ""
        scorer = next((x for signed, x in made if signed == signature and figure in x.whole), None)
        if scorer is None and (metric := metric_for(records, figure, signature)):
            made.append((signature, scorer := Scorer(metric, records)))
        if scorer is not None:
            figure = figure if figure in scorer.whole else next(iter(scorer.whole))
            if scorer.gives(figure, run.metrics[name]):
                found[scorer][run.folder, name] = figure
    return found
