"""Any token classifier of transformers. A word's tag is read from its first token."""

import transformers
from torch import Tensor

from seqlab.models.hf import HfClassifier
from seqlab.nn.host import real_rows
from seqlab.nn.sequences import WordWindows, to_grid


class HfTagger(HfClassifier):
    auto = transformers.AutoModelForTokenClassification
    tags_words = True

    def forward(self, windows: WordWindows) -> Tensor:  # type: ignore[override]
        """Logits (words, tags)."""
        logits = super().forward(windows.ids, windows.lengths)  # (windows, tokens, tags)
        firsts, is_word = to_grid(windows.starts, windows.counts)
        return real_rows(logits.take_along_dim(firsts[..., None], dim=1), is_word)
