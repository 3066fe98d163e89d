import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from lightning import Callback
from torch.testing import assert_close

from seqlab.data.batch import Batch
from seqlab.nn.sequences import pad
from seqlab.reports.bootstrap import Scorer
from seqlab.reports.stored_metrics import metric_for
from seqlab.task_runs import assemble


def metrics(run):
    return json.loads((run / "metrics.json").read_text(encoding="utf-8"))


def records(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def from_stored(rows, figure, signature=""):
    """The figure as the report computes it again from a run's predictions."""
    return Scorer(metric_for(rows, figure, signature), rows).whole[figure]


def seq2seq_batch(source, source_mask, target, target_mask):
    return Batch(source=source, source_mask=source_mask, target=target, target_mask=target_mask)


def history(run, *without):
    """The CSV logger's rows, less their timings and empty cells."""
    with next(run.glob("csv/*/metrics.csv")).open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    dropped = {"train/tokens_per_second", "cost/seconds", *without}
    return [{key: x for key, x in row.items() if x and key not in dropped} for row in rows]


def status(run):
    return json.loads((run / "status.json").read_text(encoding="utf-8"))


def last(run):
    return run / "checkpoints" / "last.ckpt"


def best(run):
    return run / "checkpoints" / "best.ckpt"


def stored(run, name="best"):
    return torch.load(run / "checkpoints" / f"{name}.ckpt", weights_only=True)


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


SOUNDS = {"cat": "purrs", "dog": "barks", "cow": "moos", "owl": "hoots", "bee": "hums"}


def write_beir(folder, judgements):
    (folder / "qrels").mkdir(parents=True, exist_ok=True)
    documents = [{"_id": x, "title": "It", "text": f"{y} in the barn."} for x, y in SOUNDS.items()]
    write_rows(folder / "corpus.jsonl", documents)
    queries = {"1": "cat barn", "2": "dog barn", "owl": "owl barn"}
    write_rows(folder / "queries.jsonl", [{"_id": x, "text": y} for x, y in queries.items()])
    (folder / "qrels/test.tsv").write_text(
        f"query-id\tcorpus-id\tscore\n{judgements}".replace(" ", "\t")
    )
    return "data=beir", f"data.path={folder}"


def conversation(*turns, system=None):
    found = [{"role": ["user", "assistant"][i % 2], "content": x} for i, x in enumerate(turns)]
    return [{"role": "system", "content": system}, *found] if system else found


def write_splits(folder, **splits):
    """Each split is a dict of columns, or an Arrow table."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, columns in splits.items():
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")
    return folder


def random_texts(lengths, vocab_size):
    """Padded ids and their mask, free of the padding and end tokens."""
    return pad([torch.randint(2, vocab_size, (length,)) for length in lengths])


@torch.no_grad()
def randomised(model):
    """In float64, and with no layer at zero: a test would not see what such a layer does."""
    for parameter in model.parameters():
        parameter.normal_(std=0.5)
    return model.double().eval()


def tokens_of(results):
    return [[hypothesis.tokens for hypothesis in text] for text in results]


def model_of(checkpoint):
    return assemble.build_model(checkpoint.blueprint, checkpoint.weights)[0].eval()


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


class Probe(Callback):
    """Notes what training really did. It joins a run by override."""

    notes = None

    def on_fit_start(self, trainer, task):
        Probe.notes = self.notes = {"dtypes": set(), "norms": [], "batches": []}
        last = [m for m in task.model.modules() if isinstance(m, torch.nn.Linear)][-1]
        last.register_forward_hook(lambda _, x, y: self.notes["dtypes"].add(y.dtype))

    def on_train_batch_end(self, trainer, task, outputs, batch, index):
        gradients = [p.grad for p in task.parameters() if p.grad is not None]
        self.notes["norms"].append(torch.nn.utils.get_total_norm(gradients).item())
        ids = batch.source if hasattr(batch, "source") else batch.ids
        self.notes["batches"].append(ids.tolist())


PROBE = f"+callbacks.probe._target_={__name__}.Probe"


def assert_same_run(one, other):
    """Bit for bit."""
    for name in "last", "best":
        ours, theirs = stored(one, name), stored(other, name)
        assert ours["global_step"] == theirs["global_step"]
        assert_close(ours["state_dict"], theirs["state_dict"], rtol=0, atol=0)
    assert metrics(one) == metrics(other)
    assert history(one) == history(other)


def logged(run, name):
    return [float(row[name]) for row in history(run) if name in row]


# After one step with momentum, the optimizer's buffer is that step's gradient.
ONE_STEP = [
    "seed=0",
    "optimizer=sgd",
    "optimizer.lr=0.01",
    "optimizer.momentum=0.9",
    "trainer.max_steps=1",
    "trainer.gradient_clip_val=null",
    "trainer.enable_progress_bar=false",
    "data.by_length=false",
]
DDP = "trainer.devices=2", "trainer.strategy=ddp"


def gradients(run):
    """Of a run with `ONE_STEP`."""
    state = stored(run, "last")["optimizer_states"][0]["state"]
    return {number: x["momentum_buffer"] for number, x in state.items()}


def assert_same_gradients(one, other):
    assert_close(gradients(one), gradients(other), rtol=1e-4, atol=2e-6)


def slow_but_the_first(cases):
    """For `parametrize`: `make test` runs one of these cases, and `make test-all` the others."""
    return [pytest.param(x, marks=[pytest.mark.slow] * (i > 0)) for i, x in enumerate(cases)]
