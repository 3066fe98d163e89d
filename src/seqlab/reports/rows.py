"""Whether two runs, or two groups, were scored on the same rows. Only then are they compared."""

from collections.abc import Sequence
from typing import Any

from seqlab.reports.runs import Run
from seqlab.reports.summary import Group
from seqlab.runs.files_read import disagreements
from seqlab.settings.compare import within


def on_same_rows(one: Group, other: Group, metric: str) -> bool:
    """Each run needs a match in the other group: the validation rows may differ by fold or seed."""
    prefix = metric.partition("/")[0]
    first, second = ([x for x in group.runs if metric in x.metrics] for group in (one, other))
    matches = [[_same_rows(a, b, prefix) for b in second] for a in first]
    return all(map(any, matches)) and all(map(any, zip(*matches, strict=True)))


def by_rows(groups: Sequence[Group], metric: str) -> list[list[Group]]:
    """The groups that have this figure, with those on the same rows together."""
    parts: list[list[Group]] = []
    for group in (x for x in groups if x.values(metric)):
        alike = (part for part in parts if all(on_same_rows(x, group, metric) for x in part))
        if part := next(alike, None):
            part.append(group)
        else:
            parts.append([group])
    return parts


def _same_rows(one: Run, other: Run, prefix: str) -> bool:
    if not (one.status.data or other.status.data):
        return _same_batches(one, other, "validation" if prefix.startswith("val") else "test")
    if one.status.data.get("corpus") != other.status.data.get("corpus"):
        return False
    if prefix == "val" and one.fold != other.fold:
        return False
    same_split = one.fingerprint(prefix) == other.fingerprint(prefix)
    written = [run.digest_of_rows(prefix) for run in (one, other)]
    if None in written:
        return same_split
    # Another task may read the same rows through other fields, and so have another fingerprint.
    return written[0] == written[1] and (same_split or _fields(one) != _fields(other))


def _fields(run: Run) -> dict[str, Any]:
    """The task, and which of its fields have a column."""
    settings = run.status.settings
    columns = {key: True for key, x in settings.items() if key.endswith("_column") and x}
    return {"task": settings.get("task._target_")} | columns


def _same_batches(one: Run, other: Run, split: str) -> bool:
    """For plain modules. Two of them may get the same rows in other forms, such as other tokens."""
    first, second = (run.scored_rows.get(split) for run in (one, other))
    if first and second:
        if first["rows"] != second["rows"]:
            return False
        if first["columns"] and first["columns"] == second["columns"]:
            return True
    if disagreements([_data_files(one), _data_files(other)]):
        return False
    settings = [_data_settings(run) for run in (one, other)]
    if settings[0] == settings[1]:  # they may still differ by a random split, or an augmentation
        return True
    if not (first and second and first["columns"] and second["columns"]):
        # Without the rows to go by, a number such as the batch size is taken not to change them.
        texts = [{key: x for key, x in own.items() if isinstance(x, str)} for own in settings]
        return texts[0] == texts[1]
    paths = {line.setting for run in (one, other) for line in _data_files(run).values()}
    same_paths = all(settings[0].get(key or "") == settings[1].get(key or "") for key in paths)
    return same_paths and not set(first["columns"]).isdisjoint(second["columns"])  # as the labels


def _data_settings(run: Run) -> dict[str, Any]:
    return {key: x for key, x in run.status.settings.items() if within(key, "data")}


def _data_files(run: Run) -> dict[str, Any]:
    return {entry: x for entry, x in run.files_read.items() if within(x.setting or "", "data")}
