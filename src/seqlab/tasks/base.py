"""The contract of a task: which columns it reads, what it trains, and how it is scored.

A new task sets `fields`, and implements `losses` and `predict`. All else has a default, and is
ordered by how often it is needed. docs/extending.md has a whole task, and docs/hooks.md a table.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, ClassVar

from lightning.fabric.utilities import move_data_to_device
from matplotlib.figure import Figure
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from seqlab.contracts import Direction, Loss, Terms, Units
from seqlab.data.batch import Batch, Example, Row, Tokens
from seqlab.data.examples import EXAMPLES, Context, collate_examples
from seqlab.data.fields import Text
from seqlab.data.preprocess import Preprocessor
from seqlab.data.schema import (
    Fields,
    collate_fields,
    examples_of,
    length_columns,
    reference_name,
    split_learned,
)
from seqlab.errors import InputError
from seqlab.nn.dropout import without_dropout
from seqlab.nn.host import to_device
from seqlab.outputs.cuts import Cuts
from seqlab.predictors.base import Answer, Predictor, as_answers
from seqlab.predictors.generator import Generator, Sample
from seqlab.tasks.metrics import RowMeans, SummedMetric
from seqlab.tasks.one_forward import OneForward
from seqlab.training.means import TermMeans
from seqlab.training.metrics import (
    MetricsSetting,
    NamedMetrics,
    build_metrics,
    compute_metrics,
    update_metric,
)
from seqlab.training.module import TrainingModule, with_examples
from seqlab.training.terms import TOTAL


class Task(TrainingModule):
    # 1. What every task has

    fields: ClassVar[Fields] = {"text": Text()}  # the field NAME is read from data.NAME_column

    def losses(self, batch: Any) -> Terms:
        """Each `Loss` is trained once, and logged as train/NAME. Their sum is train/loss."""
        raise NotImplementedError(f"{type(self).__name__} has to implement losses(batch).")

    def predict(self, batch: Any) -> Any:
        """A tensor or a list with each row's prediction, or with a dict that has "prediction".

        It may read only the fields whose role is "input". Metrics compare a tensor with the
        reference field's tensor, and a list with that field's values as they were read.
        """
        return None

    # 2. Common hooks

    named_metrics: ClassVar[NamedMetrics] = {}  # what `task.metrics` can list by name
    directions: ClassVar[Mapping[str, Direction]] = {}  # "min" or "max", for other scores
    # Names of the task's own settings:
    fixed_settings: ClassVar[Sequence[str]] = ()  # a resumed run cannot change these
    loss_settings: ClassVar[Sequence[str]] = ()  # nor these, unless it has a step left to take

    def __init__(
        self,
        predictor: Predictor | None = None,
        optimizer: Callable[..., Optimizer] | None = None,
        schedule: Callable[..., LRScheduler] | None = None,
        compile: bool = False,
        model: nn.Module | None = None,
        metrics: MetricsSetting = None,
        learned: Mapping[str, Any] | None = None,
    ) -> None:
        """The task gets `model`, or `predictor` if its config has one, which holds the model.

        `learned` is what each field has learned from the training split, such as label names.
        """
        if (model := predictor.model if predictor else model) is None:
            raise TypeError("A task needs a model or a predictor: pass its **options on to Task.")
        super().__init__(model, optimizer, schedule, compile)
        self.given_predictor, self.learned = predictor, learned or {}
        sizes = self.model_sizes(self.learned)
        self.metric_collection = build_metrics(metrics, self.named_metrics, sizes)
        self.own_metrics: list[SummedMetric] = []  # which are reported whatever `metrics` lists
        self.term_means, self.row_means = TermMeans(), RowMeans()
        self._one_forward = OneForward()

    @classmethod
    def model_sizes(cls, learned: Mapping[str, Any]) -> dict[str, Any]:
        """Arguments for the model's constructor, which gets those that it names."""
        labels, _ = split_learned(cls.fields, learned)
        return {"num_classes": len(labels)}

    def units(self, batch: Any) -> Units:
        """How many the batch holds of each thing that a `Loss` is a mean over.

        This runs before the step's first forward pass. It can count what `add_samples` has added.
        """
        texts = {
            f"{name}_token": len(x.ids) for name, x in vars(batch).items() if isinstance(x, Tokens)
        }
        return {"example": batch.num_examples, "token": sum(texts.values()), **texts}

    def row_scores(self, answer: Answer, reference: Any) -> dict[str, float]:
        """A row's own scores. Each is reported as a mean, which seqlab-report tests over rows."""
        return {}

    @classmethod
    def encode(cls, row: dict[str, Any], context: Context) -> list[dict[str, Any]]:
        """A whole row's examples, as plain values. Without this, each field is encoded alone.

        `row` has the texts, and each other field's encoded value. The result is cached.
        """
        raise NotImplementedError

    def merge(self, records: list[Answer]) -> Any:
        """A row's prediction, from what `predict` gave for the examples that `encode` made."""
        if len(records) > 1:
            raise InputError("A row has several examples: implement the task's merge(records).")
        return records[0]

    @classmethod
    def collate(cls, rows: list[Row]) -> Any:
        """Join encoded rows into a batch. To add a tensor, call `super()` and set an attribute."""
        if EXAMPLES in rows[0]:
            return Batch(**collate_examples(rows), examples=cls.examples(rows))
        return Batch(
            **collate_fields(cls.fields, rows), num_examples=len(rows), examples=cls.examples(rows)
        )

    def evaluate(self, batch: Any, testing: bool) -> list[Answer]:
        """Update the metrics, and answer each row. Costly answers may wait until `testing`."""
        self._one_forward.start_batch(is_first=not self.term_means.counts)
        with self._one_forward.keeping(self):
            predictions = self._predict_and_merge(batch)
        with_samples = self.add_samples(batch)
        if with_samples is not batch:
            with_samples = move_data_to_device(with_samples, self.device)
        with self._one_forward.reusing(self):
            terms = self.losses(with_samples)
        self.term_means.update(terms, self.units(with_samples))
        if predictions is None:
            return []
        records = self.scored(batch, as_answers(predictions))
        name = reference_name(self.fields)
        if isinstance(predictions, Tensor):
            references = [getattr(batch, name)] if name else []
        else:
            predictions = [record["prediction"] for record in records]
            references = [[record["reference"] for record in records]] if name else []
        self.update_metrics(predictions, *references, records=records)
        return records

    def scores(self) -> dict[str, float]:
        """The figures of a whole split, over all ranks. The metrics are then reset."""
        scores = self.term_means.compute()
        self._reporters |= dict.fromkeys(self.term_means.weights, self.term_means)
        for metric in *self.own_metrics, self.row_means:
            scores |= {name: float(score) for name, score in metric.compute().items()}
            metric.reset()
        for name, (value, reporter) in compute_metrics(self.metric_collection).items():
            scores[name] = value
            if getattr(reporter, "higher_is_better", None) is not None:
                self._reporters[name] = reporter
        return scores

    def pictures(self, records: Iterable[Answer], batch: Any) -> dict[str, Figure]:
        """Pictures of a scored split, from all its records and one of its batches."""
        return {}

    # 3. Hooks that one or two families need

    # The model class that `pretrained=` is read as, if the task needs none of its heads.
    pretrained_as: ClassVar[str | None] = None
    # The task's settings that are also passed to the model and to `data_module`.
    shared_settings: ClassVar[Sequence[str]] = ()

    def init_from_data(self, batches: Iterable[Any]) -> None:
        """Read the training batches before a new model's first step, as to set a bias."""

    def start_from_data(self, batches: Iterable[Any], fresh: Collection[str]) -> None:
        """The same, but under `init_from=` too. `fresh` names the model's untrained weights."""

    def add_samples(self, batch: Any) -> Any:
        """The batch that `units` and `losses` get, with what `sample` has written for it.

        In training, it gets all batches of an optimizer step, on the CPU, before any is counted.
        """
        return batch

    @classmethod
    def fields_for(cls, settings: Mapping[str, Any]) -> Fields:
        """`fields`, for a task whose config adds to them, as the placeholders of a template do."""
        return cls.fields

    @classmethod
    def training_rows(cls, settings: Mapping[str, Any]) -> int:
        """How many rows of the training split to keep in `learned["training_rows"]`."""
        return 0

    @property
    def collator(self) -> Callable[[list[Row]], Any]:
        """What the loader calls. Its workers get a copy, so it must not hold the task."""
        return self.collate

    @classmethod
    def examples(cls, rows: list[Row]) -> list[Example]:
        """For `batch.examples`: the rows as they were read. It is empty in training."""
        return examples_of(cls.fields, rows)

    def count_cuts(self, rows: Any) -> Cuts:
        """What the length limits take from an encoded split, which is a `datasets.Dataset`."""
        cuts = Cuts()
        for prefix, field in (length_columns(self.fields) | {"examples": Text()}).items():
            if (column := f"{prefix}_cut") in rows.column_names:
                what = "row" if prefix == "examples" else prefix
                cuts.add(what, field.limit, rows.data[column].to_numpy().sum(), len(rows))
        return cuts

    def input_preprocessor(self, usual: Preprocessor) -> Preprocessor:
        """For new inputs. Override it if training alters its texts, as masked-LM training does."""
        return usual

    def collate_inputs(self, rows: list[Row]) -> Any:
        """The batch for `predict`, from new inputs. Override it if `collator` alters texts too."""
        return self.collator(rows)

    @classmethod
    def exported_settings(cls, own_weights: Mapping[str, Tensor]) -> dict[str, Any]:
        """Keys for the config.json of seqlab-export. `own_weights` lie outside the model."""
        return {}

    @classmethod
    def exported_files(cls, config: Mapping[str, Any], files: Mapping[str, Any]) -> dict[str, Any]:
        """Further files for seqlab-export, by name. `files` are those that it would write."""
        return {}

    # 4. To call from an `evaluate`, a `collate` or a `losses` of your own

    def sample(self, prompts: Tokens, count: int = 1) -> list[list[Sample]]:
        """`count` texts for each prompt, with their tokens, from the model's own distribution.

        Of the search's settings, only those that end a text apply. Dropout is off. In training,
        each call draws anew, and a resumed run draws the same.
        """
        if not isinstance(generator := self.given_predictor, Generator):
            raise InputError("sample() needs a Generator: add one as task.predictor.")
        if any(hasattr(x, "full_tensor") for x in self.model.parameters()):
            raise InputError("A sharded model cannot sample while it trains: use trainer=ddp.")
        search = replace(generator.search.plain_sampling(), num_return_sequences=count)
        source, mask = (to_device(x, self.device) for x in prompts.padded())
        with without_dropout(self.model):
            return generator.samples(source, mask, search)

    def answers(self, batch: Any) -> list[Answer]:
        """For rows without references: a new input, or a test split that has none."""
        if (predictions := self._predict_and_merge(batch)) is None:
            raise InputError(f"{type(self).__name__} cannot predict: implement predict(batch).")
        return as_answers(predictions)

    def scored(self, batch: Any, answers: list[Answer]) -> list[Answer]:
        """The rows' lines of predictions.jsonl. They count towards `own_metrics` and row scores."""
        records = with_examples(batch, answers)
        for record in records:
            if "prediction" in record:
                scores = self.row_scores(record, record.get("reference"))
                self.row_means.add([scores])
                record.update(scores)
        for metric in self.own_metrics:
            metric.add(records)
        return records

    def update_loss(self, losses: Tensor) -> None:
        """For an `evaluate` of your own: the split's loss is the mean of all these values."""
        self.term_means.add({TOTAL: Loss(losses.float().mean())}, {"example": losses.numel()})

    def update_metrics(self, predictions: Any, *references: Any, records: Any = None) -> None:
        """For `task.metrics`. A `SummedMetric` among them takes the `records`, if there are any."""
        for metric in self.metric_collection.values():
            update_metric(metric, predictions, *references, records=records)

    @classmethod
    def with_added_fields(cls, batch: Any, rows: list[Row], besides: Fields) -> Any:
        """For a `collate` that joins the fields `besides` itself: add those of a subclass."""
        added = {name: field for name, field in cls.fields.items() if name not in besides}
        if not added:
            return batch
        return Batch(**batch._asdict(), **collate_fields(added, rows), num_examples=len(rows))

    def _predict_and_merge(self, batch: Any) -> Any:
        predictions, counts = self.predict(batch), getattr(batch, "examples_per_row", None)
        if predictions is None or counts is None:
            return predictions
        if len(predictions) != sum(counts):
            raise InputError(f"predict() must give a value for each of {sum(counts)} examples.")
        records = iter(as_answers(predictions))
        return [self.merge(list(islice(records, count))) for count in counts]
