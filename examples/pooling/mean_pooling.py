"""Classify from the mean of a hub encoder's states, and not from its first token."""

from torch import nn

from seqlab.models.hf import HfEncoder


class MeanPooling(HfEncoder):
    def __init__(self, num_classes, **options):
        super().__init__(**options)
        self.head = nn.Linear(self.width, num_classes)

    def forward(self, ids, lengths):
        states, mask = self.encode(ids, lengths)  # (batch, longest, width), (batch, longest)
        return self.head((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))
