import pytest

from benchmarks.study_conditions import real_scores
from benchmarks.tries import campaigns, greedy, refereed
from seqlab.tries.rule import judge

INCUMBENT = [-1.2, -0.8, -0.5, -0.2, 0.0, 0.1, 0.3, 0.6, 0.7, 1.0]  # 0 ± 0.69


def judged(scores, incumbents=(INCUMBENT,), margin=None):
    """The decision, and how many of the scores it has used."""
    left = list(scores)

    def run(count):
        return [left.pop(0) for _ in range(count)]

    return judge(run, incumbents, margin), len(scores) - len(left)


@pytest.mark.parametrize(
    "scores, verdict, runs",
    [
        ([0.2, *[9] * 8], "discard", 1),
        ([9, 0.1, -0.1, *[9] * 6], "discard", 3),
        ([0.5, 2, 2.5, 3, 2.5, *[-9] * 4], "keep", 5),
        ([1, *[1.5, -0.3] * 4], "undecided", 9),
    ],
)
def test_a_try_gets_no_more_runs_than_its_verdict_needs(scores, verdict, runs):
    decision, used = judged(scores)
    assert (decision.verdict, used) == (verdict, runs)


def test_the_screening_run_does_not_count_towards_the_gain():
    decision, _ = judged([100, 2, 2.5, 3, 2.5])
    assert decision.gain.diff == pytest.approx(2.5)


def test_a_margin_keeps_what_is_no_worse_and_does_not_add_up():
    equal = [0.1, -0.2, 0.2, 0.1, -0.1, 0.0, 0.3, -0.3, 0.0]
    assert judged(equal)[0].verdict == "discard"
    decision, _ = judged(equal, margin=2)
    assert decision.verdict == "keep" and "no worse" in decision.reason
    lower = [x - 1.9 for x in INCUMBENT]
    assert judged([x - 1.9 for x in equal], [lower], margin=2)[0].verdict == "keep"
    assert judged([x - 1.9 for x in equal], [INCUMBENT, lower], margin=2)[0].verdict == "discard"


def test_scores_that_do_not_vary_are_kept_only_if_they_are_higher():
    assert judged([1.0] * 9, [[0.9] * 10])[0].verdict == "keep"
    assert judged([1.0] * 9, [[1.0] * 10])[0].verdict == "discard"


@pytest.mark.slow
@pytest.mark.parametrize("source", ["Gaussian", "BERT"])
def test_campaigns_keep_few_idle_edits_and_find_most_gains(source, real_data):
    file = "accuracies_by_run.csv"
    real = real_scores(real_data("files/bert_seeds") / file) if source == "BERT" else None
    false, _, runs = campaigns(refereed, real, 0, 40)
    assert false <= 0.4 and runs <= 2.6 and campaigns(greedy, real, 0, 40)[0] > 3
    false, found, _ = campaigns(refereed, real, 10, 100)
    assert false <= 0.5 and found >= 6.5
