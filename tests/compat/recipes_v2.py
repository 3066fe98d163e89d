"""The commands behind the files in v2/, and the data set that two of them read."""

from pathlib import Path

from datasets import Dataset

from seqlab.data.module import TextDataModule
from tests.compat.recipes import BERT, BOW, LSTM, SMALL, T5, TINY_BERT

V2 = Path(__file__).parent / "v2"


class Reviews(TextDataModule):
    """It has no validation split, and its texts hold a special token."""

    def __init__(self, train_size, eval_size, **options):
        super().__init__(**options)
        self.size = train_size

    def load(self):
        labels = ["rare" if i % 8 == 0 else "usual" for i in range(self.size)]
        texts = [f"{label} case [SEP] number {i}" for i, label in enumerate(labels)]
        return {"train": Dataset.from_dict({"text": texts, "label": labels})}


REVIEWS = f"data._target_={__name__}.Reviews"
TINY_GPT = "model.width=4 model.num_heads=1 model.num_layers=1 model.feed_forward_size=4"
TINY_TAGGER = "model.width=4 model.embedding_size=4 model.spelling_size=4 model.num_layers=1"
RUNS = {
    "held_out": f"model=bert_classifier {TINY_BERT} {REVIEWS}",
    "bow": BOW,
    "regression": f"{BOW} task=regression",
    "multilabel": f"{BOW} task=multilabel",
    "tagging": f"model=lstm_tagger {TINY_TAGGER}",
    "lstm": LSTM,
    "t5": T5,
    "bert": BERT,
    "gpt": f"model=gpt {TINY_GPT} tokenizer.vocab_size=300 search.max_new_tokens=3",
}
TEXTS = ["rain and fog", "three one four", "The cat [MASK]."]
FOLDS = f"{SMALL} {BOW} {REVIEWS} data.num_folds=2 trainer.max_epochs=2"
SWEEP = f"-m {FOLDS} data.fold=0,1 seed=1 hydra.sweep.dir=sweep"
