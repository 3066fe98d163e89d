"""A regression's scores, from its stored predictions."""

import numpy as np
from scipy.stats import rankdata

from seqlab.tasks.scorers import Faults, Record, Scorer, mean_of


def fits(record: Record) -> bool:
    return all(isinstance(record.get(key), float) for key in ("prediction", "reference"))


def scorer(records: list[Record], figure: str, signature: str) -> Scorer | None:
    guesses, answers = _columns(records)
    if figure in ("mse", "loss"):
        return mean_of((guesses - answers) ** 2)
    if figure == "mae":
        return mean_of(abs(guesses - answers))
    if figure == "pearson":
        return _correlation(guesses, answers)
    if figure == "spearman":  # a resample keeps the ranks that its rows have in the whole split
        return _correlation(rankdata(guesses), rankdata(answers))
    return None


def faults(records: list[Record]) -> Faults:
    return Faults("absolute error", abs(np.subtract(*_columns(records))))


def _columns(records: list[Record]) -> tuple[np.ndarray, np.ndarray]:
    """In float32, as the metrics saw them, so that the same values are tied."""
    pairs = np.array([[x["prediction"], x["reference"]] for x in records], dtype=np.float32)
    return pairs[:, 0].astype(float), pairs[:, 1].astype(float)


def _correlation(x: np.ndarray, y: np.ndarray) -> Scorer:
    x, y = x - x.mean(), y - y.mean()
    products = np.stack([x, y, x * x, y * y, x * y], axis=1)

    def compute(counts: np.ndarray) -> np.ndarray:
        mean_x, mean_y, xx, yy, xy = (counts @ products).T / counts.sum(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):  # NaN if one side is constant
            return (xy - mean_x * mean_y) / np.sqrt((xx - mean_x**2) * (yy - mean_y**2))

    return Scorer(compute)
