"""A decoder-only Transformer in Llama's form (Touvron et al., 2023).

Each block, from `nn/blocks.py`, normalises its input, and has rotary positions, a SwiGLU layer and
no biases. B is the number of texts, K of beams, T of tokens, A of heads, and D is their size.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from seqlab.nn.blocks import Block, head_size, rotations
from seqlab.nn.fused_loss import linear_cross_entropy
from seqlab.nn.host import real_rows
from seqlab.ranges import NonNegativeFloat, PositiveFloat, PositiveInt, Probability


class State(NamedTuple):
    layers: list[Tensor]  # each a `Past` for every beam, (B, K, 2, A, T, D)
    real: Tensor  # (B, K, T), false on the padding before a short prompt


class Gpt(nn.Module):
    continues_source = takes_gold = True

    def __init__(
        self,
        vocab_size: int,
        end_id: int,
        width: PositiveInt = 128,
        num_layers: PositiveInt = 2,
        num_heads: PositiveInt = 4,
        feed_forward_size: PositiveInt = 384,
        max_positions: PositiveInt = 256,
        rotary_base: PositiveFloat = 10_000.0,
        norm_eps: NonNegativeFloat = 1e-6,
        tie_embeddings: bool = True,
        init_scale: PositiveFloat = 0.02,
        dropout: Probability = 0.0,
    ) -> None:
        super().__init__()
        self.start_id = self.end_id = end_id  # a text starts where the one before has ended
        self.max_positions, self.rotary_base = max_positions, rotary_base
        self.num_heads, self.head_size = num_heads, head_size(width, num_heads)
        self.embedding = nn.Embedding(vocab_size, width)
        self.blocks = nn.ModuleList(
            Block(width, num_heads, feed_forward_size, norm_eps, dropout) for _ in range(num_layers)
        )
        self.norm = nn.RMSNorm(width, norm_eps)
        self.head = nn.Linear(width, vocab_size, bias=False)
        if tie_embeddings:
            self.head.weight = self.embedding.weight
        for name, weight in self.named_parameters():
            if weight.ndim == 2:  # smaller where it adds to the residual stream, as in GPT-2
                adds = name.endswith(("out.weight", "down.weight"))
                nn.init.normal_(weight, std=init_scale * (2 * num_layers) ** (-0.5 * adds))

    def forward(self, ids: Tensor, wanted: Tensor, gold: Tensor | None = None) -> Tensor:
        """Logits (N, vocabulary) of the tokens that follow the N `wanted` positions.

        `ids` and `wanted` are (B, T), padded on the right. Given those tokens as `gold` (N,), this
        returns the mean cross-entropy instead, which takes less time and memory.
        """
        positions = torch.arange(ids.size(1), device=ids.device)[None]
        x, rotation = self.embedding(ids), rotations(positions, self.head_size, self.rotary_base)
        for block in self.blocks:
            x, _ = block(x, rotation)
        x = self.norm(real_rows(x, wanted))
        return self.head(x) if gold is None else linear_cross_entropy(x, self.head.weight, gold)

    def encode(self, source: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return source, mask  # the prompts are read in the first step

    def init_state(self, memory: tuple[Tensor, Tensor], num_beams: int, max_length: int) -> State:
        beams = len(memory[0]), num_beams
        empty = self.norm.weight.new_zeros(*beams, 2, self.num_heads, 0, self.head_size)
        return State([empty] * len(self.blocks), memory[1].new_zeros(*beams, 0))

    def step(
        self, tokens: Tensor, memory: tuple[Tensor, Tensor], state: State
    ) -> tuple[Tensor, State]:
        beams, real = tokens.shape[:2], torch.ones_like(tokens, dtype=torch.bool)
        if not state.real.size(-1):
            prompts, in_prompts = (x[:, None].expand(*beams, -1) for x in memory)
            tokens, real = torch.cat([prompts, tokens], -1), torch.cat([in_prompts, real], -1)
        new, real = tokens.size(-1), torch.cat([state.real, real], dim=-1)

        flat = real.flatten(0, 1)  # (B * K, all T so far)
        positions = (flat.cumsum(dim=1) - 1)[:, -new:]
        rotation = rotations(positions, self.head_size, self.rotary_base)
        keys = torch.arange(flat.size(1), device=flat.device)
        queries = keys[-new:, None]
        # Padding sees itself, or its softmax would be over nothing.
        visible = (flat[:, None, None] & (keys <= queries)) | (keys == queries)

        x, layers = self.embedding(tokens.flatten(0, 1)), []
        for block, past in zip(self.blocks, state.layers, strict=True):
            x, past = block(x, rotation, visible, past.flatten(0, 1))
            layers.append(past.unflatten(0, beams))
        return self.head(self.norm(x[:, -1])).unflatten(0, beams), State(layers, real)

    def shard_units(self) -> list[nn.Module]:
        return list(self.blocks)
