"""Distillation (Hinton et al., 2015): a student learns a frozen teacher's probabilities."""

import torch
from torch.nn.functional import cross_entropy, kl_div

import seqlab
from seqlab.contracts import Loss
from seqlab.data.fields import Field
from seqlab.tasks.classification import Classification


class Raw(Field):
    """Keeps a column's texts as they are, as a list of strings."""

    def collate(self, texts):
        return texts


class Distillation(Classification):
    """The teacher reads the raw texts, so it may have another tokenizer than the student."""

    fields = Classification.fields | {"raw": Raw(role="training")}

    def __init__(self, teacher: str, temperature: float = 2.0, share: float = 0.5, **options):
        super().__init__(**options)
        self.teacher_path, self.temperature, self.share = teacher, temperature, share

    def on_fit_start(self):
        # `load` returns no nn.Module, so the teacher is neither trained nor saved. Scoring and
        # predicting never call this hook, and work without it.
        self.teacher = seqlab.load(self.teacher_path, device=str(self.device))

    def losses(self, batch):
        logits = self.logits(batch).float()  # (batch, classes)
        answers = self.teacher.predict(batch.raw)
        # By name, since the teacher may have its labels in another order.
        taught = [[x["probabilities"][name] for name in self.learned["label"]] for x in answers]
        soft = (torch.tensor(taught, device=logits.device).log() / self.temperature).softmax(-1)
        kl = kl_div((logits / self.temperature).log_softmax(-1), soft, reduction="none").sum(-1)
        hard = cross_entropy(logits, batch.labels, label_smoothing=self.label_smoothing)
        return {
            "cross_entropy": Loss(hard, weight=1 - self.share),
            "kl": Loss(kl, weight=self.share * self.temperature**2),
        }
