"""Classify a text of any length: read it in overlapping windows, and average their answers."""

import torch
from torch.nn.functional import cross_entropy

from seqlab.contracts import Loss
from seqlab.data.fields import Label, Text
from seqlab.tasks.base import Task


class Windows(Task):
    fields = {"text": Text(), "label": Label()}
    fixed_settings = ("overlap",)

    def __init__(self, overlap: int, **options):
        super().__init__(**options)
        self.overlap = overlap

    @classmethod
    def encode(cls, row, context):
        overlap = context.settings["overlap"]
        context.tokenizer.enable_truncation(context.max_source_length, stride=overlap)
        first = context.tokenizer.encode(row["text"])
        label = {"label": row["label"]} if "label" in row else {}  # a new input has none
        return [{"text": window.ids, **label} for window in [first, *first.overflowing]]

    def losses(self, batch):
        return {"cross_entropy": Loss(cross_entropy(self.model(*batch.text), batch.label))}

    def predict(self, batch):
        return self.model(*batch.text).float().softmax(dim=-1)  # (windows, classes)

    def merge(self, records):
        mean = torch.tensor([record["prediction"] for record in records]).mean(dim=0)
        return {"prediction": self.learned["label"][mean.argmax()], "windows": len(records)}
