"""The trials, the winners and the verdicts, without any training."""

from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlab.errors import InputError
from seqlab.reports.significance import LEVEL, Difference, detectable_gain, difference_of_means
from seqlab.study.plan import parse_plan
from seqlab.study.ranges import value_at
from seqlab.study.verdicts import edge_warnings, sensitivity, verdict

TUNE = {"lr": {"log": [1e-4, 1e-1]}, "size": [16, 64]}


def plan_of(**changes):
    methods = {"old": [], "new": {"tune": {"alpha": {"linear": [0, 2]}}}}
    content = {"output": "x", "methods": methods, "tune": TUNE, "metric": "acc"}
    return parse_plan(content | changes, "plan.yaml")


def test_a_methods_own_setting_leaves_the_shared_points_as_they_are():
    old, new = (plan_of().trials_of(name) for name in ("old", "new"))
    for one, other in zip(chain(*old), chain(*new), strict=True):
        assert (one.seed, one.values) == (other.seed, {x: other.values[x] for x in TUNE})
    assert len({x.values["alpha"] for x in new[0]}) == 8


def test_each_search_has_points_of_its_own_that_cover_the_range():
    rates = [sorted(x.values["lr"] for x in search) for search in plan_of().trials_of("old")]
    assert len({tuple(x) for x in rates}) == 5
    for search in rates:  # one in each eighth of the range
        assert (np.log10(search) + 4) / 3 == pytest.approx((np.arange(8) + 0.5) / 8, abs=0.064)


def test_more_trials_and_more_seeds_keep_the_earlier_trials():
    longer = plan_of(trials=11, seeds=7).trials_of("new")
    assert [search[:8] for search in longer[:5]] == plan_of().trials_of("new")


@given(st.floats(1e-9, 1e6), st.floats(1.0001, 1e6), st.floats(0, 1, exclude_max=True))
def test_a_rounded_value_stays_in_its_range_and_near_its_position(low, factor, position):
    high = low * factor
    linear, log = (value_at({kind: [low, high]}, position) for kind in ("linear", "log"))
    assert low <= linear <= high and low <= log <= high
    assert (linear - low) / (high - low) == pytest.approx(position, abs=0.01)
    assert np.log(log / low) / np.log(factor) == pytest.approx(position, abs=0.02)


def test_whole_numbers_include_both_ends():
    assert [value_at({"int": [1, 3]}, x) for x in (0, 0.33, 0.34, 0.67, 0.999)] == [1, 1, 2, 3, 3]


@pytest.mark.parametrize(("direction", "winners"), [("max", [2, 0]), ("min", [0, 2])])
def test_each_search_sends_its_winner_to_a_fresh_seed(direction, winners):
    plan = plan_of(trials=3, seeds=2)
    finals = plan.finals_of("old", [[0.1, None, 0.9], [0.7, 0.7, 0.2]], direction)
    searches = plan.trials_of("old")
    assert [x.values for x in finals] == [searches[i][x].values for i, x in enumerate(winners)]
    assert len({x.seed for x in finals} - {x.seed for search in searches for x in search}) == 2


def test_one_search_serves_all_seeds():
    plan = plan_of(trials=2, searches=1)
    (search,), finals = plan.trials_of("old"), plan.finals_of("old", [[0.1, 0.2]], "max")
    assert [x.values for x in finals] == [search[1].values] * 5
    assert len({x.seed for x in finals}) == 5


def test_a_search_without_a_good_trial_is_an_error():
    with pytest.raises(InputError, match="old has no good trial in search 2"):
        plan_of(trials=2, seeds=2).finals_of("old", [[0.5, None], [None, None]], "max")


@pytest.mark.parametrize(
    ("metric", "tested", "validated"),
    [
        ("acc", "test/acc", "val/acc"),
        ("f1/neg", "test/f1/neg", "val/f1/neg"),
        ("test/acc", "test/acc", "val/acc"),
        ("test_news/acc", "test_news/acc", "val/acc"),
        ("test_acc", "test_acc", "val_acc"),
    ],
)
def test_the_metric_names_a_test_figure_and_a_validation_figure(metric, tested, validated):
    plan = plan_of(metric=metric)
    (condition,) = plan.conditions
    assert (condition.test_metric, condition.validation_metric) == (tested, validated)


@pytest.mark.parametrize(
    ("found", "direction", "margin", "expected"),
    [
        (Difference(0.03, 0.01, 0.05, 0.01), "max", None, "better"),
        (Difference(0.03, 0.01, 0.05, 0.01), "min", None, "worse"),
        (Difference(-0.03, -0.05, -0.01, 0.01), "min", None, "better"),
        (Difference(0.03, 0.01, 0.05, 0.08), "max", None, "undecided"),  # after Holm's correction
        (Difference(0.0, -0.01, 0.01, 0.9), "max", 0.02, "equal within 0.02"),
        (Difference(0.0, -0.03, 0.01, 0.9), "max", 0.02, "undecided"),
        (Difference(0.0, -0.01, 0.03, 0.9), "max", 0.02, "undecided"),
        (Difference(0.0, -0.01, 0.01, 0.9), "max", None, "undecided"),
        (Difference(0.0), "max", 0.02, "undecided"),
    ],
)
def test_the_verdict_follows_from_the_interval(found, direction, margin, expected):
    assert verdict(found, direction, margin) == expected


@pytest.mark.parametrize("factor", [1, 4])
def test_the_detectable_gain_is_found_four_times_in_five(factor):
    unit = np.arange(5) / np.arange(5).std(ddof=1)
    gain = detectable_gain(difference_of_means(unit, unit), LEVEL, factor)
    pairs = np.random.default_rng(0).normal(size=(300, 2, 5 * factor))
    found = [difference_of_means(old, new + gain).is_significant for old, new in pairs]
    assert np.mean(found) == pytest.approx(0.8, abs=0.06)


def test_the_test_rows_limit_what_more_seeds_can_detect():
    scores, noise = np.arange(5) / 100, np.random.default_rng(0).normal(0, 0.01, 1000)
    over_seeds = sensitivity(difference_of_means(scores, scores), plan_of())
    assert "is 0.032. A gain of 0.016 would need about 17 seeds." in over_seeds
    with_rows = sensitivity(difference_of_means(scores, scores, noise, 1000), plan_of())
    assert "no number of seeds gets below 0.027" in with_rows and "below" not in over_seeds
    assert "unknown" in sensitivity(difference_of_means([1, 1], [1, 1]), plan_of())


@pytest.mark.parametrize(("best", "edge"), [(1e-6, "lower"), (3e-3, None), (1.0, "upper")])
def test_a_best_value_beyond_the_range_gets_a_warning(best, edge):
    plan = plan_of()
    searches = plan.trials_of("old")
    scores = [[abs(np.log(x.values["lr"] / best)) for x in search] for search in searches]
    warnings = edge_warnings("old", searches, plan.finals_of("old", scores, "min"))
    assert len(warnings) == bool(edge)
    assert all(f"the best lr lies at the {edge} edge of its range in 5 of 5" in x for x in warnings)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(1, 30))
def test_no_choice_and_no_combination_is_repeated_before_all_have_been_tried(sizes, trials):
    tune = {f"x{number}": list(range(size)) for number, size in enumerate(sizes)}
    plan = plan_of(tune=tune, trials=trials, seeds=3)
    for search, longer in zip(
        *(x.trials_of("old") for x in (plan, plan_of(tune=tune, trials=31))), strict=False
    ):
        assert len(search) == min(trials, np.prod(sizes)) and search == longer[: len(search)]
        for key, choices in tune.items():
            assert len({x.values[key] for x in search}) == min(trials, len(choices))
