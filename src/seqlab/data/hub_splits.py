"""Which splits a hub data set has, and which of them are train, validation and test."""

import glob
import logging
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from seqlab.errors import InputError
from seqlab.settings.rules import SPLITS

log = logging.getLogger(__name__)

DataFiles = str | list[str] | dict[str, str | list[str]] | None
STARTS = {"train": ("train",), "validation": ("val", "dev"), "test": ("test",)}
_SHARD = re.compile(r"-\d+-of-\d+(-\w+)?$")
_NUMBERED = re.compile(r"(train|val|valid|validation|dev|test)[-_.]?(\d{1,3}|0\d+)")  # not a year


def split_files(folder: Path) -> dict[str, list[Path]]:
    """As on the hub: train.parquet, train-00000-of-00002.parquet or train/0000.parquet."""
    if not any(folder.glob("*.parquet")) and (folder / "data").is_dir():
        folder = folder / "data"
    found = defaultdict(list)
    for path in sorted(folder.glob("[!.]*.parquet")):
        name = _SHARD.sub("", path.stem)
        found[numbered[1] if (numbered := _NUMBERED.fullmatch(name)) else name].append(path)
    for path in [] if found else sorted(folder.glob("*/[0-9]*.parquet")):
        found[path.parent.name].append(path)
    if parts := [name for name in found if name.startswith("train") and name != "train"]:
        whole = sorted(path for name in ("train", *parts) for path in found[name])
        log.info("Together, these are the split train: %s.", ", ".join(x.name for x in whole))
        found["train"] = whole
    return dict(found)


def listed_files(folder: Path, patterns: DataFiles) -> dict[str, list[Path]]:
    """For `data.data_files`. Patterns without a split are those of train."""
    found: dict[str, list[Path]] = defaultdict(list)
    for split, listed in (patterns if isinstance(patterns, dict) else {"train": patterns}).items():
        for pattern in [listed] if isinstance(listed, str) else listed or []:
            names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 (follows links)
            if Path(pattern).is_absolute() or not (paths := sorted(folder / x for x in names)):
                raise InputError(f"No file within {folder} matches {pattern}: fix data.data_files.")
            found[split] += paths
    return dict(found)


def choose_splits(
    available: Collection[str], given: Mapping[str, str], tests: Mapping[str, str]
) -> dict[str, str]:
    """The data set's name for each of ours. `given` is data.splits, and `tests` is data.tests."""
    if unknown := [split for split in given if split not in SPLITS]:
        raise InputError(f"data.splits has {', '.join(SPLITS)}, and no {unknown[0]}: remove it.")
    for setting, names in ("data.splits", given), ("data.tests", tests):
        if missing := [name for name in names.values() if name not in available]:
            raise InputError(
                f"{setting} names the split {missing[0]!r}, and the data has only "
                f"{', '.join(available)}."
            )
    chosen = dict(given)
    for split in (x for x in SPLITS if x not in given):
        taken = {*given.values(), *(x for x in tests.values() if x != split)}
        alike = [x for x in available if x.startswith(STARTS[split]) and x not in taken]
        if split in alike or len(alike) == 1:
            chosen[split] = split if split in alike else alike[0]
    if renamed := [f"{x} as {split}" for split, x in chosen.items() if x != split]:
        log.info("The splits are read under other names: %s.", ", ".join(renamed))

    used = {*chosen.values(), *tests.values()}
    if unread := [x for x in available if x not in used and not x.startswith("train")]:
        lacking = [split for split in SPLITS if split not in chosen]
        wanted = [split for split in lacking if any(x.startswith(STARTS[split]) for x in unread)]
        setting = f"data.splits.{wanted[0]}" if wanted else "+data.tests.NAME"
        example = next(x for x in unread if not wanted or x.startswith(STARTS[wanted[0]]))
        message = "The data's splits %s are not read. To read one, set %s=%s."
        log.log(logging.WARNING if wanted else logging.INFO, message, unread, setting, example)
    return {split: chosen[split] for split in SPLITS if split in chosen} | dict(tests)
