"""R-Drop (Liang et al., 2021): two passes under different dropout should agree."""

from torch.nn.functional import cross_entropy

from seqlab.contracts import Loss
from seqlab.tasks.classification import Classification


class RDrop(Classification):
    def __init__(self, kl_weight: float = 1.0, **options):
        super().__init__(**options)
        self.kl_weight = kl_weight

    def losses(self, batch):
        p, q = (self.logits(batch).float().log_softmax(-1) for _ in range(2))  # (batch, classes)
        ce = [cross_entropy(x, batch.labels, label_smoothing=self.label_smoothing) for x in (p, q)]
        kl = ((p.exp() - q.exp()) * (p - q)).sum(-1) / 2  # the mean of KL(p, q) and KL(q, p)
        return {"cross_entropy": Loss(sum(ce) / 2), "kl": Loss(kl, weight=self.kl_weight)}
