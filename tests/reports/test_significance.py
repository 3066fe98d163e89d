import numpy as np
import pytest
from scipy import stats

from seqlab.reports.bootstrap import resampled
from seqlab.reports.significance import (
    difference_of_means,
    difference_over_folds,
    holm,
)


def compared(old, new):
    """Each is (seeds, rows) of scores."""
    scorers = [lambda counts, x=x: counts @ x.mean(axis=0) / x.shape[1] for x in (old, new)]
    samples = resampled(scorers, np.arange(old.shape[1]))
    means = (x.mean(axis=1) for x in (old, new))
    return difference_of_means(*means, samples[1] - samples[0], old.shape[1])


def test_over_seeds_alone_it_is_welchs_test():
    old, new = [0.8, 0.82, 0.85], [0.86, 0.87, 0.875, 0.9]
    theirs = stats.ttest_ind(new, old, equal_var=False)
    expected = (np.mean(new) - np.mean(old), *theirs.confidence_interval(), theirs.pvalue)
    assert difference_of_means(old, new)[:4] == pytest.approx(expected)


def test_over_rows_alone_it_is_the_paired_t_test():
    rng = np.random.default_rng(0)
    old = rng.normal(0, 10, (1, 400))
    new = old + rng.normal(0.1, 1, old.shape)
    theirs = stats.ttest_rel(new[0], old[0])
    found = compared(old, new)
    assert found[1:3] == pytest.approx(theirs.confidence_interval(), abs=0.005)
    assert found.p == pytest.approx(theirs.pvalue, rel=0.3)


def test_a_difference_within_the_spread_of_the_seeds_is_not_significant():
    rng = np.random.default_rng(0)
    old, new = rng.normal(0, 0.1, (2, 3, 400))
    assert compared(old, new + 0.1).p < 0.01
    assert compared(old, new + np.array([[-0.2], [0.1], [0.4]])).p > 0.3


def test_a_difference_without_any_spread_gets_a_sign_test_or_none():
    same = np.ones((3, 4))
    assert compared(same, same)[:4] == (0, 0, 0, 1)
    assert compared(same, same + 1).p == stats.binomtest(4, 4).pvalue
    assert difference_of_means([0.5], [0.7]).p is None


def test_folds_get_the_corrected_variance():
    diffs = [0.01, 0.03, 0.02, 0.0, 0.04]
    statistic = stats.ttest_1samp(diffs, 0).statistic / (1 + 5 / 4) ** 0.5
    assert difference_over_folds(diffs).p == pytest.approx(2 * stats.t.sf(statistic, 4))


def test_holms_correction_scales_the_p_values_by_their_rank():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert holm([]) == []
