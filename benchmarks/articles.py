"""The input of the T5 benchmarks."""

import argparse
from itertools import islice
from pathlib import Path

from seqlab.readers.base import Settings
from seqlab.readers.texts import read_plain


def add_article_options(parser: argparse.ArgumentParser, count: int) -> None:
    parser.add_argument("model", help="a hub name or a folder")
    parser.add_argument(
        "articles", type=Path, help=".txt with one a line, or a .parquet split of CNN/DailyMail"
    )
    parser.add_argument("--count", type=int, default=count, help="of articles, from the first")


def read_articles(path: Path, count: int) -> tuple[list[str], list[str]]:
    """The articles, and their reference summaries where the file has them."""
    if path.suffix != ".parquet":
        lines = read_plain(path, Settings(), "line")
        return [line.fields["text"] for line in islice(lines, count)], []
    from pyarrow import parquet

    rows = parquet.read_table(path).slice(0, count)
    return rows["article"].to_pylist(), rows["highlights"].to_pylist()
