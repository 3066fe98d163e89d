"""Time and peak memory of preparing IMDB, and of preparing ten times its rows.

Preparing is all that comes before the first step, from a cold cache: reading, splitting, fitting
the tokenizer, tokenising every split and sorting an epoch's batches. Imports are not timed.
The first peak is the process's own memory. The second also counts the pages of mapped files, which
the system can take back at any time.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from threading import Thread

from pyarrow import compute, parquet

from benchmarks.measure import in_own_process, megabytes, print_table, train_config, watch_unmapped
from seqlab.task_runs import assemble


def enlarge(source: Path, folder: Path, times: int, count: int | None) -> None:
    """Each copy of a review gets a word of its own, so that no two rows are alike."""
    for name in "train.parquet", "test.parquet":
        rows = parquet.read_table(source / name)
        rows = rows[:: len(rows) // (count or len(rows))]  # they are sorted by label
        column = rows.schema.get_field_index("text")
        with parquet.ParquetWriter(folder / name, rows.schema) as writer:
            for copy in range(times):
                texts = compute.utf8_replace_slice(rows["text"], 0, 0, f"copy{copy} ")
                writer.write_table(rows.set_column(column, "text", texts), row_group_size=1000)


def prepare(folder: Path, experiment: str) -> dict[str, float]:
    samples: list[float] = []
    Thread(target=watch_unmapped, args=[samples], daemon=True).start()
    paths = f"data.path='{folder}'", f"data.cache_dir='{folder}/cache'", f"output_dir='{folder}'"
    config = train_config(f"experiment={experiment}", "seed=0", *paths)
    for section in "data", "task":
        assemble.locate(config[section], section)  # imports them
    start = time.perf_counter()
    data = assemble.build_data(config)
    assemble.build_task(assemble.make_blueprint(config, data), data)
    for loader in data.train_dataloader(), data.val_dataloader(), data.test_dataloader():
        next(iter(loader))
    rows = sum(len(split.rows) for split in data.splits.values())
    peaks = {"own": max(samples), "with_mapped": megabytes("VmHWM")}
    return {"rows": rows, "seconds": time.perf_counter() - start} | peaks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("imdb", type=Path, help="a folder with train.parquet and test.parquet")
    parser.add_argument("--experiment", default="imdb_bow")
    parser.add_argument("--rows", type=int, help="of each file, in place of all")
    parser.add_argument("--worker", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        print(json.dumps(prepare(args.worker, args.experiment)))
        return

    results = []
    for times in 1, 10:
        with tempfile.TemporaryDirectory() as folder:
            enlarge(args.imdb, Path(folder), times, args.rows)
            results.append(
                in_own_process("benchmarks.data_scale", "--worker", folder, *sys.argv[1:])
            )
    first, figures = results[0], ["seconds", "own", "with_mapped"]
    print_table(
        ["Rows", "Seconds", "Own MB", "With mapped files, MB"],
        (
            [f"{x['rows']:,}", *(f"{x[key]:,.0f} ({x[key] / first[key]:.2f})" for key in figures)]
            for x in results
        ),
    )


if __name__ == "__main__":
    main()
