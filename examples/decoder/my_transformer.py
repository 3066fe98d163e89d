"""An encoder-decoder of your own. It gets the beam search, exact resume and the metrics."""

import torch
from torch import nn


class Transformer(nn.Module):
    start_id = 0

    def __init__(self, vocab_size, end_id, width=64, layers=2, max_positions=256):
        super().__init__()
        self.end_id, self.max_positions = end_id, max_positions
        self.tokens = nn.Embedding(vocab_size, width)
        self.positions = nn.Embedding(max_positions, width)
        self.core = nn.Transformer(width, 4, layers, layers, 2 * width, 0.0, batch_first=True)
        self.core.encoder.use_nested_tensor = False  # which would change the padded length
        self.head = nn.Linear(width, vocab_size)

    def forward(self, source, source_mask, previous, target_mask):
        return self.head(self.decode(previous, *self.encode(source, source_mask))[target_mask])

    def encode(self, source, mask):  # the memory: tensors (texts, ...)
        return self.core.encoder(self.embed(source), src_key_padding_mask=~mask), mask

    def init_state(self, memory, num_beams, max_length):  # tensors (texts, beams, ...)
        return memory[0].new_zeros(len(memory[0]), num_beams, 0, dtype=torch.long)

    def step(self, tokens, memory, state):
        prefix = torch.cat([state, tokens], dim=2)
        texts, beams, _ = prefix.shape
        for_each_beam = (x.repeat_interleave(beams, dim=0) for x in memory)
        last = self.decode(prefix.flatten(0, 1), *for_each_beam)[:, -1]
        return self.head(last).unflatten(0, (texts, beams)), prefix

    def decode(self, ids, encoded, mask):
        future = nn.Transformer.generate_square_subsequent_mask(ids.size(1), ids.device)
        return self.core.decoder(self.embed(ids), encoded, future, memory_key_padding_mask=~mask)

    def embed(self, ids):
        return self.tokens(ids) + self.positions.weight[: ids.size(1)]
