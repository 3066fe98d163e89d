"""From a file or a folder, in any format, to the same records."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import get_args

from seqlab.errors import InputError
from seqlab.outputs.files import files_below
from seqlab.readers.base import (
    Column,
    Columns,
    Format,
    Record,
    Settings,
    Unit,
    as_one_list,
    is_compressed,
    tidy,
)
from seqlab.readers.fasttext import read_fasttext
from seqlab.readers.sentences import read_conll, read_conllu
from seqlab.readers.structured import read_json, read_json_lines, read_parquet
from seqlab.readers.tables import read_table
from seqlab.readers.texts import read_aligned, read_aligned_with_several, read_plain

FORMATS: dict[str, Format] = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".txt": "txt"}
FORMATS |= {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json", ".parquet": "parquet"}
FORMATS |= {".conll": "conll", ".conllu": "conllu"}
READERS = {
    "json": read_json,
    "jsonl": read_json_lines,
    "conll": read_conll,
    "conllu": read_conllu,
    "fasttext": read_fasttext,
}


def read_columns(
    path: Path, columns: Columns, settings: Settings, answers: Path | None = None
) -> Iterator[Record]:
    """One record at a time. `answers` is a file with the second column, one line for each row.

    If that column may hold several texts, `answers` may be a folder of such files.
    """
    for given in filter(None, [path, answers]):
        if not given.exists():
            raise InputError(f"There is no file at {given}: check the path.")
        if not (given.is_file() or given.is_dir()):
            raise InputError(f"{given} is a pipe, which can be read only once: save it to a file.")
    if any(column.parts for column in columns.values()):
        yield from _read_in_parts(path, columns, settings, answers)
        return
    if answers is not None:
        columns = {name: column for name, column in columns.items() if not column.whole_row}
        if len(columns) != 2:
            raise InputError(
                f"This task has no use for a second aligned file, as {answers} is: two such files "
                f"give two columns, and it reads {', '.join(columns)}."
            )
        records = _renamed(_read_with_answers(path, answers, columns, settings), columns)
    elif path.is_dir():
        records = _read_folder(path, columns, settings)
    else:
        records = _read_file(path, columns, settings, settings.unit or "line")
    categorical = [name for name, x in columns.items() if x.categorical and not x.listed]
    for record in records:
        for name in categorical:
            record.fields[name] = tidy(record.fields[name] or "")
            if not (record.fields[name] or columns[name].optional):
                raise InputError(f"{record.where} has no {name}: add one, or remove the row.")
        yield record


def _read_in_parts(
    path: Path, columns: Columns, settings: Settings, answers: Path | None
) -> Iterator[Record]:
    single = {name: column for name, column in columns.items() if not column.parts}
    for name, column in columns.items():
        single |= {f"{name}: {part}": Column([part], column.setting) for part in column.parts}
    for where, cells in read_columns(path, single, settings, answers):
        for name, column in columns.items():
            if column.parts:
                cells[name] = as_one_list([cells[f"{name}: {part}"] for part in column.parts])
        yield Record(where, {name: cells[name] for name in columns})


def _read_with_answers(
    path: Path, answers: Path, columns: Columns, settings: Settings
) -> Iterator[Record]:
    if not (answers.is_dir() and list(columns.values())[1].several):
        return read_aligned(path, answers, "answer", settings)
    files = [x for x in sorted(answers.iterdir()) if x.is_file() and not x.name.startswith(".")]
    if not files or any(file.samefile(path) for file in files):
        raise InputError(f"{answers} has to hold one file for each reference, and nothing else.")
    return read_aligned_with_several(path, files, "answer", settings)


def _renamed(records: Iterable[Record], columns: Columns) -> Iterator[Record]:
    """Plain text does not name its columns, so they are taken in order."""
    for where, cells in records:
        yield Record(where, dict(zip(columns, cells.values(), strict=True)))


def _known_format(path: Path, settings: Settings) -> Format | None:
    inner = path.with_suffix("") if is_compressed(path) else path
    return settings.format or FORMATS.get(inner.suffix.lower())


def _format(path: Path, settings: Settings) -> Format:
    if kind := _known_format(path, settings):
        return kind
    raise InputError(
        f"The name of {path} does not tell its format: set {settings.section}format= to one of "
        f"{', '.join(get_args(Format))}. A workbook has to be saved as CSV, and an archive "
        "unpacked."
    )


def _read_file(path: Path, columns: Columns, settings: Settings, unit: Unit) -> Iterator[Record]:
    kind = _format(path, settings)
    if kind in READERS:
        return READERS[kind](path, columns, settings)
    if kind == "parquet":
        return read_parquet(path, columns)
    if kind != "txt":
        return read_table(path, columns, settings, tabs=kind == "tsv")
    first, *others = columns
    if missing := [name for name in others if not columns[name].optional]:
        aligned = f", or name an aligned file, as with {settings.section}train_target="
        raise InputError(
            f"{path} is plain text, which has no {missing[0]} column: for a table, set "
            f"{settings.section}format=tsv or csv{aligned if len(missing) == 1 else ''}."
        )
    texts = read_plain(path, settings, unit)
    return (Record(x, dict.fromkeys(columns) | {first: cells["text"]}) for x, cells in texts)


def list_folder(folder: Path, settings: Settings) -> tuple[list[Path], list[Path]]:
    """The files that are read, and those left out. Text files are preferred to tables."""
    # A .partial file is an output that is being written into the same folder.
    found = [x for x in files_below(folder) if x.suffix != ".partial"]
    visible = [x for x in found if not any(p.startswith(".") for p in x.relative_to(folder).parts)]
    if others := [path for path in visible if not path.is_file()]:
        raise InputError(
            f"{others[0]} is no file, but something like a link that is broken or leads back to a "
            "folder above it: fix or remove it."
        )
    kinds = {path: _known_format(path, settings) for path in visible}
    has_texts = "txt" in kinds.values()
    files = [path for path, kind in kinds.items() if kind == "txt" or (kind and not has_texts)]
    return files, sorted({*visible} - {*files}) + sorted({*found} - {*visible})


def _read_folder(folder: Path, columns: Columns, settings: Settings) -> Iterator[Record]:
    """A text file's class is the name of the subfolder that it is in."""
    files, left = list_folder(folder, settings)
    if not files:
        raise InputError(
            f"There is no .txt file in {folder}, and no table: name another folder, or set "
            f"{settings.section}format= to read files of any name."
        )
    if left:
        settings.tell(f"{len(left)} files in {folder} are not read, such as {left[0].name}.")
    _, *others = columns
    has_texts = _format(files[0], settings) == "txt"
    by_subfolder = has_texts and len(others) == 1 and columns[others[0]].categorical
    for path in files:
        *above, _ = path.relative_to(folder).parts
        if not by_subfolder or (not above and columns[others[0]].optional):
            yield from _read_file(path, columns, settings, settings.unit or "file")
            continue
        if not above:
            raise InputError(
                f"{path} has no {others[0]}: move it into a subfolder named after one."
            )
        texts = read_plain(path, settings, settings.unit or "file")
        yield from _renamed((Record(x, cells | {"class": above[0]}) for x, cells in texts), columns)
