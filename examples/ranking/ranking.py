"""Learn to score the better of two texts above the worse one (Bradley and Terry, 1952)."""

from torch.nn.functional import logsigmoid

from seqlab.contracts import Logged, Loss
from seqlab.data.fields import Text
from seqlab.tasks.base import Task


class Ranking(Task):
    fields = {"better": Text(), "worse": Text()}
    directions = {"acc": "max"}

    @classmethod
    def model_sizes(cls, learned):
        return {"num_classes": 1}  # any classifier, with one output: a text's score

    def score(self, texts):
        return self.model(texts.ids, texts.lengths)[:, 0].float()  # (batch,)

    def predict(self, batch):
        """The margin, which is above 0 where the first text wins."""
        return self.score(batch.better) - self.score(batch.worse)

    def losses(self, batch):
        margin = self.predict(batch)
        return {"ranking": Loss(-logsigmoid(margin)), "acc": Logged(margin > 0)}
