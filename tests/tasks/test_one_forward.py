"""The default `evaluate` runs the model once for a batch, and scores as if it had run it twice."""

import pytest
import torch
from torch import nn

from seqlab.contracts import Loss
from seqlab.data.batch import Batch
from seqlab.tasks.base import Task

SWITCH = {"scale": 1.0}
CAPTURED = []


class Model(nn.Module):
    calls = 0

    def __init__(self):
        super().__init__()
        self.layer, self.scale, self.noise = nn.Linear(3, 2), 1.0, 0.0

    def forward(self, x):
        Model.calls += 1
        y = self.layer(x) * self.scale * SWITCH["scale"]
        return y + self.noise * torch.randn_like(y) if self.noise else y


class Plain(Task):
    fields = {}

    def predict(self, batch):
        return self.model(batch.x + 0).argmax(-1)  # an equal tensor, and not the same one

    def output(self, batch):
        return self.model(batch.x + 0)

    def losses(self, batch):
        return {"size": Loss(self.output(batch).square().sum(-1))}


class ChangesItsOutput(Plain):
    def predict(self, batch):
        return self.model(batch.x).fill_(7).argmax(-1)


class TwoTexts(Plain):
    def predict(self, batch):
        return self.output(batch)[:, 0]

    def output(self, batch):
        return self.model(batch.x) - self.model(-batch.x)


class OtherInput(Plain):
    def output(self, batch):
        return self.model(batch.x * (1 + batch.number))


class SetsAnAttributeLater(Plain):
    def output(self, batch):
        self.model.scale = 1.0 + batch.number
        return super().output(batch)


class ChangesAWeightLater(Plain):
    def output(self, batch):
        self.model.layer.bias.add_(batch.number)
        return super().output(batch)


class SetsAGlobal(Plain):
    def output(self, batch):
        SWITCH["scale"] = 2.0
        output, SWITCH["scale"] = super().output(batch), 1.0
        return output


class ReadsAHook(Plain):
    def __init__(self, **options):
        super().__init__(**options)
        self.model.layer.register_forward_hook(lambda layer, x, y: CAPTURED.append(y))

    def output(self, batch):
        CAPTURED.clear()
        return super().output(batch) + sum(CAPTURED)


class Samples(Plain):
    def __init__(self, **options):
        super().__init__(**options)
        self.model.noise = 0.1


def scored(kind, step, batches=5):
    torch.manual_seed(0)
    task, Model.calls = kind(model=Model()).eval(), 0
    inputs = [Batch(x=torch.randn(4, 3), number=i, num_examples=4) for i in range(batches)]
    with torch.inference_mode():
        predictions = [step(task, batch) for batch in inputs]
    return (predictions, task.scores(), torch.rand(1).item()), Model.calls


def once(task, batch):
    return [record["prediction"] for record in task.evaluate(batch, testing=False)]


def twice(task, batch):
    predictions = task.predict(batch).tolist()
    task.term_means.update(task.losses(batch), task.units(batch))
    return predictions


@pytest.mark.parametrize(
    ("kind", "calls"),
    [
        (Plain, 6),  # one for each of the five batches, and one more that checks the first
        (ChangesItsOutput, 6),
        (TwoTexts, 12),
        (OtherInput, 10),
        (SetsAnAttributeLater, 10),
        (ChangesAWeightLater, 10),
        (SetsAGlobal, 10),
        (ReadsAHook, 10),
        (Samples, 10),
    ],
)
def test_an_output_is_reused_only_where_that_changes_nothing(kind, calls):
    assert scored(kind, once) == (scored(kind, twice)[0], calls)


@pytest.mark.slow
def test_a_compiled_model_stays_compiled_also_after_an_error():
    task = Plain(model=Model())
    task.model.compile(backend="eager")
    compiled = task.model._compiled_call_impl
    with pytest.raises(TypeError), torch.no_grad():
        task.evaluate(Batch(x=None, num_examples=1), testing=False)
    assert task.model._compiled_call_impl is compiled
