"""How often seqlab-try keeps an edit that does nothing, and how many real gains it finds.

Each campaign has 100 edits, which go through the real rule. The noise is Gaussian, or is drawn from
one test set of 100 runs of BERT (McCoy et al., 2020), and the rule is not told its size. The greedy
rule runs each edit once, and keeps it if that run is the best so far.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.measure import print_table
from benchmarks.study_conditions import real_scores
from seqlab.tries.rule import INCUMBENT_RUNS, judge

EDITS, GAIN = 100, 2.0  # the gain is in standard deviations of a run
Noise = Callable[[int], np.ndarray]
Outcome = tuple[int, int, float]  # false keeps, gains found, and runs for each edit


def noise_of(rng: np.random.Generator, real: np.ndarray | None) -> tuple[Noise, float]:
    """For one campaign, with its standard deviation."""
    if real is None:
        size = 10 ** rng.uniform(-3, 0)
        return lambda count: rng.normal(0, size, count), size
    scores = real[:, rng.integers(real.shape[1])]
    return lambda count: rng.choice(scores, count), float(scores.std())


def refereed(gains: np.ndarray, noise: Noise) -> Outcome:
    level, runs, kept = 0.0, 0, []

    def run(mean: float, count: int) -> list[float]:
        nonlocal runs
        runs += count
        return (mean + noise(count)).tolist()

    incumbents = [run(level, INCUMBENT_RUNS)]
    for gain in gains:
        if judge(lambda count, mean=level + gain: run(mean, count), incumbents).verdict == "keep":
            level += gain
            incumbents.append(run(level, INCUMBENT_RUNS))
            kept.append(gain)
    return kept.count(0), len(kept) - kept.count(0), runs / len(gains)


def greedy(gains: np.ndarray, noise: Noise) -> Outcome:
    level, best, kept = 0.0, noise(1)[0], []
    for gain in gains:
        if (score := level + gain + noise(1)[0]) > best:
            level, best = level + gain, score
            kept.append(gain)
    return kept.count(0), len(kept) - kept.count(0), 1 + 1 / len(gains)


def campaigns(
    rule: Callable[..., Outcome], real: np.ndarray | None, real_gains: int, count: int
) -> np.ndarray:
    """The mean `Outcome`."""
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(count):
        noise, size = noise_of(rng, real)
        outcomes.append(rule(GAIN * size * rng.permutation(np.arange(EDITS) < real_gains), noise))
    return np.mean(outcomes, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, help="accuracies_by_run.csv")
    parser.add_argument("--campaigns", type=int, default=500)
    options = parser.parse_args()
    rows = []
    for source, real in ("Gaussian", None), ("BERT's seeds", real_scores(options.scores)):
        for real_gains in 0, 10:
            for name, rule in ("seqlab-try", refereed), ("greedy", greedy):
                found = campaigns(rule, real, real_gains, options.campaigns)
                rows.append([source, real_gains, name, *(f"{x:.2f}" for x in found)])
    print_table(["Noise", "Real gains", "Rule", "False keeps", "Gains found", "Runs an edit"], rows)


if __name__ == "__main__":
    main()
