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

    def losses(self, batch):
        margin = self.score(batch.better) - self.score(batch.worse)
        return {"ranking": Loss(-logsigmoid(margin)), "acc": Logged(margin > 0)}

    def predict(self, batch):
        """1 if the first text wins, and 2 if the second does."""
        first, second = self.score(batch.better).tolist(), self.score(batch.worse).tolist()
        pairs = zip(first, second, strict=True)
        return [{"prediction": 1 if a > b else 2, "scores": [a, b]} for a, b in pairs]
