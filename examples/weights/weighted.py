"""Weigh each training example by a column."""

from torch.nn.functional import cross_entropy

from seqlab.contracts import Loss
from seqlab.data.fields import Number
from seqlab.tasks.classification import Classification


class Weighted(Classification):
    fields = Classification.fields | {"weight": Number(role="training")}

    def losses(self, batch):
        options = {"reduction": "none", "label_smoothing": self.label_smoothing}
        losses = cross_entropy(self.logits(batch), batch.labels, **options)  # (batch,)
        return {"cross_entropy": Loss(batch.weight * losses, per="example")}
