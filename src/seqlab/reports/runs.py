"""Find the runs in folders, and read what each has left there."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from seqlab.errors import InputError, brief
from seqlab.outputs.files import files_below, read_json, read_jsonl
from seqlab.outputs.predictions import ROW_GROUP, predictions_name
from seqlab.runs.files_read import Line, disagreements, read_record
from seqlab.runs.status import (
    COST,
    RESAMPLED,
    SCORED_ROWS,
    STATUS,
    Status,
    edits_since,
    read_code,
    read_details,
    read_metrics,
    read_status,
)
from seqlab.settings.compare import without_nulls

# In a folder of format 1 or 2: runs that had to make way for others, and jobs that never started.
REPLACED, REFUSED = "replaced", "refused"


@dataclass(frozen=True)
class Run:
    folder: Path
    status: Status

    @cached_property
    def metrics(self) -> dict[str, float | None]:
        return read_metrics(self.folder) if self.status.state == "finished" else {}

    @cached_property
    def cost(self) -> dict[str, Any]:
        """Empty for an evaluation, and for a run of a release that did not record it."""
        return read_json(self.folder / COST) if self.status.state == "finished" else {}

    @cached_property
    def figures(self) -> dict[str, float | None]:
        """Its scores, and its costs under names such as cost/tokens."""
        costs = {f"cost/{name}": x for name, x in self.cost.items() if not isinstance(x, str)}
        return costs | self.metrics

    @cached_property
    def provenance(self) -> dict[str, Any]:
        return read_json(self.folder / "provenance.json")

    @property
    def fold(self) -> int | None:
        return self.status.settings.get("data.fold")

    def has_the_code_of(self, other: "Run") -> bool:
        pairs = (self.folder, other.folder), (other.folder, self.folder)
        return not any(edits_since(first, read_code(second)) for first, second in pairs)

    @cached_property
    def files_read(self) -> dict[str, Line]:
        return read_record(self.folder)

    @cached_property
    def scored_rows(self) -> dict[str, dict[str, Any]]:
        """For a plain module: by split, what its batches held."""
        return read_json(self.folder / SCORED_ROWS)

    def is_repeated_by(self, other: "Run") -> bool:
        """For runs with the same settings: whether they had the same code and the same files."""
        differing = disagreements([self.files_read, other.files_read])
        return self.has_the_code_of(other) and not differing

    def detail(self, metric: str, key: str) -> str | None:
        """Its "direction" or its "signature"."""
        return read_details(self.folder).get(metric, {}).get(key)

    def resampled(self) -> dict[str, list[float]]:
        """By figure, the bootstrap samples of the user's own metrics, which the run has stored."""
        return read_json(self.folder / RESAMPLED)

    def fingerprint(self, prefix: str) -> str | None:
        """Of the split that the figures PREFIX/... were scored on."""
        split = "validation" if prefix == "val" else prefix.replace("before", "test", 1)
        return self.status.data.get(split, {}).get("sha256")

    @cached_property
    def _digests_of_rows(self) -> dict[str, str | None]:
        return {}

    def digest_of_rows(
        self, prefix: str, records: list[dict[str, Any]] | None = None
    ) -> str | None:
        """Of the texts, references and groups in its predictions, which are `records` if given."""
        if prefix not in self._digests_of_rows:
            records = self.predictions(prefix) if records is None else records
            rows = [[*map(x.get, ["text", "reference", ROW_GROUP])] for x in records]
            digest = hashlib.sha256(json.dumps(rows).encode()).hexdigest()
            self._digests_of_rows[prefix] = digest if rows else None
        return self._digests_of_rows[prefix]

    def predictions(self, prefix: str) -> list[dict[str, Any]]:
        """Those behind the figures PREFIX/..., if the task wrote any."""
        is_eval = "split" in self.status.settings
        path = self.folder / predictions_name(prefix, as_test=is_eval)
        try:
            return list(read_jsonl(path)) if path.exists() else []
        except ValueError as error:
            raise InputError(f"{path} is damaged ({brief(error)}): copy it again.") from error


def find_runs(folders: Iterable[str | Path]) -> list[Run]:
    """A run is counted once, though the folders may overlap."""
    found = (run for folder in folders for run in _find(Path(folder).expanduser()))
    runs = list({run.folder.resolve(): run for run in found}.values())
    # A run that was interrupted, and then resumed in another folder, is one run.
    finished = {run.status.id for run in runs if run.status.state == "finished"}
    runs = [x for x in runs if x.status.state == "finished" or x.status.id not in finished]
    # A job that failed before it had a seed says nothing about one that has run.
    started = {_settings_of(run) for run in runs if run.status.seed is not None}
    return [x for x in runs if x.status.seed is not None or _settings_of(x) not in started]


def _find(folder: Path) -> list[Run]:
    found = [x for x in files_below(folder) if x.name == STATUS] if folder.is_dir() else []
    paths = [x.parent for x in found if REFUSED not in x.relative_to(folder).parts]
    paths.sort(key=lambda path: (path.parent, len(path.name), path.name))  # job 2 before job 10
    runs = [Run(path, status) for path in paths if (status := read_status(path))]
    if not runs:
        raise InputError(f"There is no run in {folder}: name a run's or a sweep's folder.")
    aside = [run for run in runs if REPLACED in run.folder.relative_to(folder).parts]
    runs = [run for run in runs if run not in aside]

    # A sweep's jobs that made way still count, unless the same settings have run again since.
    known = {_settings_of(run) for run in runs}
    for run in sorted(aside, key=lambda run: -(run.folder / STATUS).stat().st_mtime):
        sweeps = (x for x in run.folder.parents if x.is_relative_to(folder))
        in_a_sweep = any((x / "multirun.yaml").exists() for x in sweeps)
        if in_a_sweep and run.status.state == "finished" and _settings_of(run) not in known:
            known.add(_settings_of(run))
            runs.append(run)
    return runs


def _settings_of(run: Run) -> str:
    return json.dumps(without_nulls(run.status.settings), sort_keys=True)
