"""ledger.json: each try of a campaign with its verdict, and the final test."""

from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from pydantic import BaseModel, ValidationError

from seqlab.contracts import Direction
from seqlab.errors import InputError, brief
from seqlab.outputs.files import write_json
from seqlab.settings.migration import FORMAT_VERSION

LEDGER, FIGURE, LOG, DIFF = "ledger.json", "ledger.png", "tries.log", "change.diff"
VERSION = "version.json"  # of an incumbent: its overrides, code and configs
SEEDS_OF_A_TRY = 100  # try n has the seeds from 100 n + 1 on


class Try(BaseModel):
    number: int  # 0 is the first incumbent
    key: str  # a digest of its code, settings and data
    note: str
    time: str
    commit: str | None
    has_edits: bool  # the working tree differed from that commit
    settings: list[str]  # as they were typed
    against: int | None = None  # the incumbent's number
    verdict: str | None = None  # None while it runs, and after a kill
    reason: str = ""
    gain: float | None = None  # above 0 is better, also for a loss
    low: float | None = None
    high: float | None = None
    scores: list[float] = []  # of the runs that judged it, starting with the screening run
    incumbent_scores: list[float] = []  # of the further runs that it got once it was kept
    runs: list[str] = []  # their folders, within the try's own
    seconds: float = 0.0

    @property
    def mean(self) -> float:
        return fmean(self.incumbent_scores)

    @property
    def noise(self) -> float:
        return stdev(self.incumbent_scores)


class Ledger(BaseModel):
    format_version: int = FORMAT_VERSION
    metric: str = ""
    direction: Direction = "max"
    # What all tries are measured on, by name. None stands for a value that varies with the seed.
    rows: dict[str, str | None] = {}
    scoring: dict[str, str | None] = {}
    tries: list[Try] = []
    final: dict[str, Any] | None = None

    @classmethod
    def read(cls, folder: Path) -> "Ledger":
        if not (path := folder / LEDGER).exists():
            return cls()
        try:
            ledger = cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise InputError(f"{path} is damaged ({brief(error)}): copy it again.") from error
        if ledger.format_version > FORMAT_VERSION:
            raise InputError(f"{path} is from a later release of seqlab: upgrade to go on with it.")
        return ledger

    def write(self, folder: Path) -> None:
        write_json(folder / LEDGER, self.model_dump())

    @property
    def incumbents(self) -> list[Try]:
        """In the order in which they were kept. A try that was resumed late has a low number."""
        kept = {x.against: x for x in self.tries if x.incumbent_scores}
        found = [kept[None]] if kept else []
        while found and found[-1].number in kept:
            found.append(kept[found[-1].number])
        return found

    @property
    def sign(self) -> int:
        """Turns a score into one for which higher is better."""
        return 1 if self.direction == "max" else -1


def folder_of(output: Path, number: int) -> Path:
    return output / "tries" / str(number)
