"""Whether a rerun has the scores of its original, and what differs between the two."""

from collections.abc import Iterator
from pathlib import Path

from seqlab.outputs.files import read_json
from seqlab.outputs.predictions import ALL_FILES
from seqlab.reports.runs import Run, find_runs
from seqlab.runs.status import read_code
from seqlab.settings.code import changed, listed
from seqlab.settings.compare import differences, override_key
from seqlab.settings.rules import ABOUT_LOADING

MOST_SCORES = 8  # that are listed


def compare_runs(original: Path, rerun: Path) -> tuple[bool, list[str]]:
    """Whether the scores and the predictions are the same, and the lines to show."""
    (old,), (new,) = find_runs([original]), find_runs([rerun])
    scores = differences(old.metrics, new.metrics)
    files = [path for pattern in ALL_FILES for path in sorted(original.glob(pattern))]
    unlike = [line for path in files for line in _predictions(path, rerun / path.name)]
    if scores:
        lines = [f"The scores differ from those of {original}:"]
        by_importance = sorted(scores.items(), key=lambda item: item[0].count("/"))
        lines += [f"  {name}: {a}, and now {b}" for name, (a, b) in by_importance[:MOST_SCORES]]
    else:
        what = "scores and the predictions" if files and not unlike else "scores"
        lines = [f"The {what} are the same as those of {original}."]
    is_same, causes = not (scores or unlike), [*_data(old, new), *_code(old, new)]
    causes += _environment(old, new)
    if causes:
        lines += [*unlike, "What differs between the two runs:", *(f"  {x}" for x in causes)]
    elif not is_same:
        lines += [*unlike, "Nothing differs in the settings, the data, the code or the packages."]
    if not is_same:
        lines += _other_causes(old)
    return is_same, lines


def _predictions(old: Path, new: Path) -> Iterator[str]:
    first, second = (path.read_bytes().splitlines() if path.exists() else [] for path in (old, new))
    if len(first) != len(second):
        yield f"{old.name} had {len(first):,} rows, and now has {len(second):,}."
    elif count := sum(one != other for one, other in zip(first, second, strict=True)):
        yield f"{old.name} differs in {count:,} of its {len(first):,} rows."


def _data(old: Run, new: Run) -> Iterator[str]:
    for split, pair in differences(old.status.data, new.status.data).items():
        was, now = (found["rows"] if found else 0 for found in pair)
        how = f"it had {was:,} rows, and now has {now:,}"
        if was == now:
            how = f"it still has {was:,} rows, but their content or order differs"
        yield f"The data's {split} split: {how}."
    for key, (was, now) in differences(old.status.inputs, new.status.inputs).items():
        if was and now:
            yield f"What {key} names: {new.status.settings.get(key)} has other content."
    read = [{x.relative or x.path: x.digest for x in run.files_read.values()} for run in (old, new)]
    for place, (was, now) in differences(*read).items():
        if was and now:
            yield f"A file that the run reads: {place} has other content."


def _code(old: Run, new: Run) -> Iterator[str]:
    was, now = read_code(old.folder), read_code(new.folder)
    if edited := [name for name in changed(was, now) if "file" in now[name]]:
        yield f"The code of {listed(edited)}."
        if commit := (old.provenance.get("git") or {}).get("commit"):
            has_diff = (diff := old.folder / "git.diff").exists()
            patch = f", and then git apply {diff}" if has_diff else ""
            yield f"To get the original's code: git checkout {commit}{patch}"


def _environment(old: Run, new: Run) -> Iterator[str]:
    """Of the packages, only those that the run imports."""
    was, now = read_code(old.folder), read_code(new.folder)
    versions = [name for name in changed(was, now) if "file" not in now[name]]
    for name in versions:
        yield f"The package {name}: {was[name]['digest']}, and now {now[name]['digest']}."
    facts = [
        {"Python": run.provenance.get("python"), "The device": run.cost.get("device")}
        for run in (old, new)
    ]
    for name, (one, other) in differences(*facts).items():
        if one and other:
            yield f"{name}: {one}, and now {other}."
    for key in dict.fromkeys(map(override_key, new.status.overrides)):
        if key not in ABOUT_LOADING:
            yield f"The setting {key}, which this command has given."


def _other_causes(old: Run) -> Iterator[str]:
    settings = old.status.settings
    records = map(read_json, old.folder.glob("provenance*.json"))
    if any(record.get("resumed_from") for record in records):
        yield "The original was resumed. If a setting changed then, the rerun had its last value."
    if settings.get("trainer.max_time"):
        yield "The run follows trainer.max_time, so no two of its runs take the same steps."
    if settings.get("trainer.accelerator") != "cpu" and not settings.get("trainer.deterministic"):
        yield "On a GPU, a run repeats exactly only under trainer.deterministic=true."
