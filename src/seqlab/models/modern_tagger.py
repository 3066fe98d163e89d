"""The modern encoder with a tag for each word, which is read from the word's first token."""

from typing import Any

from torch import Tensor

from seqlab.models.modern import ModernEncoder, states_at, zero_linear
from seqlab.nn.sequences import WordWindows, to_grid


class ModernTagger(ModernEncoder):
    tags_words = True
    label_head = ("tagger.",)

    def __init__(self, num_classes: int, **options: Any) -> None:
        super().__init__(**options)
        self.tagger = zero_linear(self.width, num_classes)

    def forward(self, windows: WordWindows) -> Tensor:
        """Logits (words, tags)."""
        states, _ = self.token_states(windows.ids, windows.lengths)
        return self.tagger(states_at(states, *to_grid(windows.starts, windows.counts)))
