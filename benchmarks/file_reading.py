"""Time and peak memory of reading a table with data=files, and of reading ten times its rows.

Reading takes it from a cold cache to a memory-mapped table. Mapped pages are not counted.
"""

import argparse
import csv
import json
import tempfile
import time
from pathlib import Path
from threading import Thread

from pyarrow import parquet

from benchmarks.measure import in_own_process, print_table, watch_unmapped
from seqlab.data.files import FileData


def write(source: Path, path: Path, times: int) -> None:
    table = parquet.read_table(sorted(source.glob("*.parquet")), columns=["text", "label"])
    if path.suffix == ".parquet":
        with parquet.ParquetWriter(path, table.schema) as writer:
            for _ in range(times):
                writer.write_table(table)
        return
    rows = table.to_pylist() * times
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            csv.writer(file).writerows([table.column_names, *(row.values() for row in rows)])


def read(path: Path) -> list[float]:
    samples: list[float] = []
    Thread(target=watch_unmapped, args=[samples], daemon=True).start()
    start = time.perf_counter()
    data = FileData(str(path), label_column="label", cache_dir=str(path.parent / "cache"))
    return [len(data.load()["train"]), time.perf_counter() - start, max(samples)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a folder of Parquet files with text and label")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args, table = parser.parse_args(), []
    if args.worker:
        print(json.dumps(read(args.source)))
        return
    for kind in "csv", "jsonl", "parquet":
        results = []
        for times in 1, 10:
            with tempfile.TemporaryDirectory() as folder:
                write(args.source, path := Path(folder, f"train.{kind}"), times)
                results.append(in_own_process("benchmarks.file_reading", path, "--worker"))
        cells = [f"{a:,.0f} and {b:,.0f}: {b / a:.2f}" for a, b in zip(*results, strict=True)]
        table.append([kind, *cells])
    print_table(["Format", "Rows", "Seconds", "Peak MB"], table)


if __name__ == "__main__":
    main()
