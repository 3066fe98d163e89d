"""The input of the T5 benchmarks."""

import argparse
from itertools import islice
from pathlib import Path

from seqlab.data.readers import read_texts


def add_article_options(parser: argparse.ArgumentParser, count: int) -> None:
    parser.add_argument("model", help="a hub name or a folder")
    parser.add_argument(
        "articles", type=Path, help=".txt with one a line, or a .parquet split of CNN/DailyMail"
    )
    parser.add_argument("--count", type=int, default=count, help="of articles, from the first")


def read_articles(path: Path, count: int) -> tuple[list[str], list[str]]:
    """The articles, and their reference summaries where the file has them."""
    if path.suffix != ".parquet":
        return list(islice(read_texts(path), count)), []
    from pyarrow import parquet

    rows = parquet.read_table(path).slice(0, count)
    return rows["article"].to_pylist(), rows["highlights"].to_pylist()
