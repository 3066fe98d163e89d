"""`data.label_names`: what the numbers or codes in a column of classes stand for."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from seqlab.data.labels import as_whole_number, spelling_in
from seqlab.errors import InputError
from seqlab.readers.base import Settings, lines

# The names of 0, 1, ...; a name for each code, as in {1: world}; or a file with one on each line.
LabelNames = list[str] | dict[Any, Any] | str | None


def read_label_names(setting: LabelNames) -> tuple[list[str] | None, dict[str, str] | None]:
    """The names in order and, if the setting is a map, the name of each code."""
    if isinstance(setting, Mapping):
        codes = {as_whole_number(str(code)): str(name) for code, name in setting.items()}
        return list(dict.fromkeys(codes.values())), codes  # two codes may share a name
    names = _read_file(Path(setting).expanduser()) if isinstance(setting, str) else setting
    if twice := [name for name, count in Counter(names or []).items() if count > 1]:
        raise InputError(f"label_names has {twice[0]!r} twice: give each class its own name.")
    return names, None


def class_namer(
    names: Sequence[str], codes: Mapping[str, str] | None = None, numbers_are_texts: bool = False
) -> Callable[[Any], Any]:
    """From a class's number or code to its name. Anything else is left as it is.

    With `numbers_are_texts`, "1" is the number 1, unless it is itself one of the `names`.
    """
    written = dict(codes or {})
    if numbers_are_texts and not codes:
        for number, name in enumerate(names):
            if spelling_in(names, str(number)) not in names:
                written[str(number)] = name

    def to_name(cell: Any) -> Any:
        if names and isinstance(cell, float) and cell.is_integer():
            cell = int(cell)
        if names and isinstance(cell, int) and not codes:
            if not 0 <= cell < len(names):
                raise ValueError(f"a label from 0 to {len(names) - 1} is needed")
            return names[cell]
        return written.get(as_whole_number(str(cell)), cell) if written else cell

    return to_name


def _read_file(path: Path) -> list[str]:
    if not path.is_file():
        raise InputError(
            f"There is no file at {path}: label_names is a list, as in [neg,pos], a map, as in "
            "{1:neg,2:pos}, or a file with one name on each line."
        )
    names = [line.strip() for line in "".join(lines(path, Settings())).rstrip().split("\n")]
    if "" in names:
        raise InputError(f"{path}, line {names.index('') + 1} names no class: fill or remove it.")
    return names
