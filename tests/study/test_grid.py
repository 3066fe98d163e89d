"""The tests over several conditions, on scores whose right answers are known."""

import numpy as np
import pytest
from scipy import stats

from seqlab.errors import InputError
from seqlab.study import along
from seqlab.study.grid import Column, Grid, check_can_be_averaged
from seqlab.study.plan import AVERAGE, parse_plan

PLAN = {"output": "out", "methods": {"old": [], "new": []}, "tune": {"lr": [1]}, "metric": "acc"}
PAIR = "new", "old"


def plan_of(**changes):
    return parse_plan(PLAN | changes, "the plan")


def grid_of(plan, direction="max", **scores):
    """Each method's scores are (conditions, seeds)."""
    columns = [
        Column(condition, direction, {name: np.array(own[i]) for name, own in scores.items()})
        for i, condition in enumerate(plan.conditions)
    ]
    return Grid(columns, plan.pairs, plan.margin, plan.average)


def test_the_average_is_welchs_test_of_each_seeds_mean_and_the_cells_are_corrected():
    old, new = np.random.default_rng(0).normal([[[0.5]], [[0.52]]], 0.01, (2, 3, 5))
    found = grid_of(plan_of(across={name: [] for name in "abc"}), old=old, new=new).findings
    welch = stats.ttest_ind(new.mean(axis=0), old.mean(axis=0), equal_var=False)
    average = found[PAIR, AVERAGE].difference
    assert (average.p, average.low) == pytest.approx((welch.pvalue, welch.confidence_interval()[0]))

    alone = stats.ttest_ind(new, old, axis=1, equal_var=False).pvalue
    holm = np.maximum.accumulate(np.sort(alone) * [3, 2, 1])
    assert sorted(found[PAIR, name].difference.p for name in "abc") == pytest.approx(holm)


def test_a_seeds_luck_that_all_conditions_share_is_not_counted_several_times():
    old, new = np.random.default_rng(0).normal(0.5, 0.01, (2, 1, 5))
    one = grid_of(plan_of(), old=old, new=new).findings[PAIR, ""]
    copies = {"old": old.repeat(4, axis=0), "new": new.repeat(4, axis=0)}
    four = grid_of(plan_of(across={name: [] for name in "abcd"}), **copies).findings[PAIR, AVERAGE]
    assert four.difference.p == pytest.approx(one.difference.p)


def test_rows_are_resampled_within_each_condition():
    rng, plan, columns = np.random.default_rng(0), plan_of(across={"a": [], "b": []}), []
    for condition, spread in zip(plan.conditions, (0.03, 0.04), strict=True):
        scores = {"old": np.full(5, 0.5), "new": np.full(5, 0.6)}
        samples = {"old": np.full(100_000, 0.5), "new": rng.normal(0.6, spread, 100_000)}
        columns.append(Column(condition, "max", scores, samples, rows=10_000))
    found = Grid(columns, plan.pairs, None, True).findings[PAIR, AVERAGE].difference
    assert found.high - found.diff == pytest.approx(1.96 * 0.05 / 2, rel=0.01)


def test_a_further_pair_joins_the_family_of_tests():
    methods = {name: [] for name in ["old", "new", "part"]}
    scores = dict(zip(methods, np.random.default_rng(1).normal(0, 1, (3, 1, 5)), strict=True))
    scores["new"] += 5
    plan = plan_of(methods=methods, compare=[["part", "new"], ["old", "new"]])
    found = grid_of(plan, "min", **scores).findings
    assert len(found) == 3 and found[("part", "new"), ""].verdict == "better"
    alone = stats.ttest_ind(scores["part"][0], scores["new"][0], equal_var=False).pvalue
    assert found[("part", "new"), ""].difference.p == pytest.approx(3 * alone)


@pytest.mark.parametrize(
    ("metrics", "directions", "scores", "cause"),
    [
        (("acc", "loss"), ("max", "min"), (), "one is better when it is higher"),
        (("acc", "bleu"), ("max", "max"), (), "up to 1, and the other up to 100"),
        (("acc", "acc"), ("max", "max"), ([0.9], [90]), "up to 1, and the other up to 100"),
        (("loss", "perplexity"), ("min", "min"), (), "different kinds of loss"),
        (("mse", "mse"), ("min", "min"), ([0.2], [4000]), "about 0.2 and 4e+03"),
        (("macro_f1", "f1/1"), ("max", "max"), ([0.6], [0.05]), None),
        (("loss", "loss"), ("min", "min"), ([0.7], [2.1]), None),
    ],
)
def test_figures_of_different_scales_or_directions_are_not_averaged(
    metrics, directions, scores, cause
):
    across = {name: {"metric": metric} for name, metric in zip("ab", metrics, strict=True)}
    arguments = plan_of(across=across).conditions, directions, scores
    if cause is None:
        assert check_can_be_averaged(*arguments) is None
    else:
        with pytest.raises(InputError, match="cannot be averaged") as error:
            check_can_be_averaged(*arguments)
        assert cause in str(error.value)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"across": {"Average": []}}, "cannot be called 'average'"),
        ({"across": {"a": {"metrics": "f1"}}}, "at across.a.metrics: there is no such key"),
        ({"across": {"a": []}, "metric": None}, "at metric"),
        ({"across": {"a": ["lr=2"]}}, "All methods need the same conditions"),
        ({"across": {"a": ["width=2"]}, "along": {"width": [1, 2]}}, "along sets width already"),
        ({"along": {"width": [1]}}, "at along"),
        ({"along": {"width": [1, 2], "depth": [1, 2]}}, "at along"),
        ({"along": {"width": ["small", "large"]}}, "at along"),
        ({"along": {"width": [1, float("inf")]}}, "at along"),
        ({"along": {"seed": [1, 2]}}, "the command itself decides seed"),
        ({"compare": [["new", "other"]]}, "at compare"),
    ],
)
def test_a_mistake_in_the_conditions_is_named(changes, expected):
    with pytest.raises(InputError) as error:
        plan_of(**changes)
    assert expected in str(error.value)


BUDGETS = np.array([100, 400, 1600])
NOISE = np.array([-1, -0.5, 0, 0.5, 1]) * 0.01


def losses(*factors):
    """Of a method that is that many times as efficient at each budget. A doubling gains 0.1."""
    return (3 - 0.1 * np.log2(BUDGETS * factors))[:, None] + NOISE


def along_budgets(old, new):
    return grid_of(plan_of(along={"budget": BUDGETS.tolist()}), "min", old=old, new=new)


def test_the_ratio_of_budgets_is_interpolated_and_never_extrapolated():
    grid = along_budgets(losses(1), losses(2))
    (curve,) = along.curves_of(grid)
    estimate, low, high = curve.ratio(PAIR, 0)
    assert estimate == pytest.approx(2) and 1.8 < low < 1.95 and 2.05 < high < 2.2
    assert curve.ratio(PAIR, 2)[0] == np.inf
    lines = list(along.findings(grid, "budget"))
    assert "no clear trend" in lines[0] and "needs 2 times as much" in lines[2]
    assert lines[3].endswith("needs over 1 times as much.")

    behind = list(along.findings(along_budgets(losses(2), losses(1)), "budget"))
    assert "needs under 1 times" in behind[1] and "needs 0.5 times" in behind[2]


@pytest.mark.parametrize(("factors", "trend"), [((4, 2, 1), "shrinks"), ((1, 2, 4), "grows")])
def test_the_trend_of_a_gain_has_its_slope(factors, trend):
    grid = along_budgets(losses(1), losses(*factors) + np.outer([0, 0, 1], NOISE))
    first = next(along.findings(grid, "budget"))
    slope = "+0.05" if trend == "grows" else "-0.05"
    assert f"{trend} with budget" in first and f"{slope} for each doubling (95% interval" in first


def test_a_baseline_that_does_not_improve_gives_no_ratio():
    lines = along.findings(along_budgets(losses(1, 1, 0.01), losses(2)), "budget")
    assert "there is no ratio" in list(lines)[-1]
