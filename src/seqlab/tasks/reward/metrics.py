"""The scores of a question's samples, which are averaged over the questions."""

from collections import Counter
from collections.abc import Mapping
from math import comb
from statistics import fmean
from typing import Any

from seqlab.tasks.metrics import SummedMetric, ratio


class SampleScores(SummedMetric):
    """pass@k and the majority vote need a right and a wrong, so all rewards must be 0 or 1."""

    def __init__(self, samples: int) -> None:
        super().__init__()
        self.sizes = sorted({*(2**power for power in range(samples.bit_length())), samples})

    def statistics(self, record: Mapping[str, Any]) -> Mapping[Any, float]:
        rewards, answers = record["rewards"], record["answers"]
        found = {"rows": 1, "reward": fmean(rewards), "cut_off": record["cut_off"]}
        found["no_answer"] = answers.count(None) / len(answers)
        if not set(rewards) <= {0, 1}:
            return found | {"not_binary": 1}
        # The chance that k of the samples hold a right one (Chen et al., 2021).
        count, wrong = len(rewards), rewards.count(0)
        found |= {f"pass_at_{k}": 1 - comb(wrong, k) / comb(count, k) for k in self.sizes}
        return found | {"majority": majority(answers, rewards)}

    def figures(self, sums: Mapping[Any, float]) -> dict[str, float]:
        binary = [] if sums["not_binary"] else [*(f"pass_at_{k}" for k in self.sizes), "majority"]
        names = "reward", *binary, "cut_off", "no_answer"
        means = {name: ratio(sums[name], sums["rows"]) for name in names}
        return means | {"loss": -means["reward"]}


def majority(answers: list[str | None], rewards: list[float]) -> float:
    """The reward of the commonest answer. A tie counts as a fair draw among the tied answers."""
    votes: Counter[str | None] = Counter(answer for answer in answers if answer is not None)
    most = max(votes.values(), default=None)
    chosen = [x for answer, x in zip(answers, rewards, strict=True) if votes[answer] == most]
    return fmean(chosen) if chosen else 0.0


def metrics_of(records: list[dict[str, Any]], signature: str) -> list[SummedMetric]:
    is_ours = {"rewards", "answers", "cut_off"} <= records[0].keys()
    return [SampleScores(len(records[0]["rewards"]))] if is_ours else []


def fault_of(record: dict[str, Any]) -> tuple[str, float, float]:
    return "reward", record["reward"], 1.0
