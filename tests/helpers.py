import json

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from seqlab.nn.sequences import pad


def metrics(run):
    return json.loads((run / "metrics.json").read_text(encoding="utf-8"))


def records(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def best(run):
    return run / "checkpoints" / "best.ckpt"


def stored(run, name="best"):
    return torch.load(run / "checkpoints" / f"{name}.ckpt", weights_only=True)


def write_splits(folder, **splits):
    """Each split is a dict of columns, or an Arrow table."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, columns in splits.items():
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")
    return folder


def random_texts(lengths, vocab_size):
    """Padded ids and their mask, free of the padding and end tokens."""
    return pad([torch.randint(2, vocab_size, (length,)) for length in lengths])


def tokens_of(results):
    return [[hypothesis.tokens for hypothesis in text] for text in results]
