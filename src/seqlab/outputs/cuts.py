"""Count the texts that a length limit has shortened, for the log and for truncation.json."""

import logging
from pathlib import Path

from seqlab.outputs.files import read_json, write_json

log = logging.getLogger(__name__)

CUTS = "truncation.json"


class Cuts:
    def __init__(self) -> None:
        self.counts: dict[tuple[str, str], tuple[int, int]] = {}

    def add(self, what: str, limit: str, cut: int, total: int) -> None:
        """As in `add("source", "max_source_length", 3, 100)`."""
        earlier_cut, earlier_total = self.counts.get((what, limit), (0, 0))
        self.counts[what, limit] = earlier_cut + int(cut), earlier_total + total

    def add_all(self, other: "Cuts") -> None:
        for key, counts in other.counts.items():
            self.add(*key, *counts)

    def log(self, where: str) -> None:
        for (what, limit), (cut, total) in self.counts.items():
            if cut:
                log.info("%d of the %d %ss in %s were cut to %s.", cut, total, what, where, limit)

    def record(self, folder: Path, split: str) -> None:
        """In the log, and beside the counts that the folder has already."""
        self.log(split)
        path = folder / CUTS
        splits = read_json(path)
        for (what, limit), (cut, total) in self.counts.items():
            splits.setdefault(split, {})[what] = {"cut": cut, "rows": total, "limit": limit}
        write_json(path, splits)
