"""A bidirectional LSTM over words and their spelling (Lample et al., 2016; Chiu and Nichols, 2016).

W is the number of windows, M of their words together, S the words of the longest, and H the width.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqlab.nn.host import real_rows
from seqlab.nn.mixed import recurrent
from seqlab.nn.sequences import WordWindows, to_grid
from seqlab.ranges import PositiveInt, Probability


class BidirectionalLayer(nn.Module):
    """The second LSTM reads each sentence reversed, so that neither starts on padding.

    Packed sequences would do the same, but on a CPU they miss the fused kernel.
    """

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.rightward, self.leftward = (nn.LSTM(inputs, width, batch_first=True) for _ in range(2))

    def forward(self, x: Tensor, mirrored: Tensor) -> Tensor:
        def reverse(y: Tensor) -> Tensor:
            return y.take_along_dim(mirrored[..., None], dim=1)

        # In float32, since a CPU may have no fused LSTM for half precision.
        with torch.autocast("cpu", enabled=False):
            x = x.to(next(self.parameters()).dtype)
            both = recurrent(self.rightward, x)[0], recurrent(self.leftward, reverse(x))[0]
        return torch.cat([both[0], reverse(both[1])], dim=-1)  # (W, S, 2H)


class LstmTagger(nn.Module):
    tags_words = True
    label_head = ("tagger.",)

    def __init__(
        self,
        vocab_size: int,
        num_classes: int,
        embedding_size: PositiveInt = 100,
        letter_size: PositiveInt = 32,
        spelling_size: PositiveInt = 128,
        width: PositiveInt = 128,
        num_layers: PositiveInt = 2,
        dropout: Probability = 0.3,
        word_dropout: Probability = 0.25,
    ) -> None:
        super().__init__()
        self.embedding = nn.EmbeddingBag(vocab_size, embedding_size, mode="mean")
        # Near zero, so that the token for unknown words looks like a word that was dropped.
        nn.init.normal_(self.embedding.weight, std=0.01)
        self.letters = nn.Embedding(256, letter_size, padding_idx=0)
        self.spelling = nn.Conv1d(letter_size, spelling_size, kernel_size=4, padding=1)
        inputs = [embedding_size + spelling_size] + [2 * width] * (num_layers - 1)
        self.layers = nn.ModuleList(BidirectionalLayer(size, width) for size in inputs)
        self.dropout, self.word_dropout = nn.Dropout(dropout), nn.Dropout(word_dropout)
        self.tagger = nn.Linear(2 * width, num_classes)

    def forward(self, windows: WordWindows) -> Tensor:
        """Logits (M, tags)."""
        words = self.embedding(windows.word_ids(), windows.sizes.cumsum(0) - windows.sizes)
        # Whole words are dropped, so that the model learns to tag one that it has never seen.
        words = words * self.word_dropout(words.new_ones(len(words), 1))
        spelled = F.relu(self.spelling(self.letters(windows.letters).mT).amax(dim=-1))

        rows, real = to_grid(torch.arange(len(words), device=words.device), windows.counts)
        x = F.embedding(rows, torch.cat([words, spelled], dim=-1))  # (W, S, inputs)
        columns = torch.arange(x.size(1), device=x.device)
        mirrored = torch.where(real, windows.counts[:, None] - 1 - columns, columns)
        for layer in self.layers:
            x = layer(self.dropout(x), mirrored)
        return self.tagger(self.dropout(real_rows(x, real)))
