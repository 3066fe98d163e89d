"""BERT with a tag for each word, which is read from the word's first token."""

from typing import Any

import torch
from torch import Tensor, nn

from seqlab.models.bert import INIT_STD, Bert
from seqlab.nn.host import real_rows
from seqlab.nn.sequences import WordWindows, to_grid


class BertTagger(Bert):
    tags_words = True
    label_head = ("tagger.",)

    def __init__(self, num_classes: int, **options: Any) -> None:
        super().__init__(**options)
        self.tagger = nn.Linear(self.width, num_classes)
        nn.init.normal_(self.tagger.weight, std=INIT_STD)
        nn.init.zeros_(self.tagger.bias)

    def forward(self, windows: WordWindows) -> Tensor:
        """Logits (words, tags)."""
        ids, mask = to_grid(windows.ids, windows.lengths)
        firsts, is_word = to_grid(windows.starts, windows.counts)
        states = self.encode(ids, mask, torch.zeros_like(ids), firsts, is_word)
        return self.tagger(self.dropout(real_rows(states, is_word)))
