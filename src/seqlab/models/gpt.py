"""A decoder-only Transformer in Llama's form (Touvron et al., 2023).

Each block, from `nn/blocks.py`, normalises its input, and has rotary positions, a SwiGLU layer and
no biases. B is the number of texts, and T of tokens.
"""

from typing import Any

import torch
from torch import Tensor, nn

from seqlab.nn.blocks import Block, head_size, rotations
from seqlab.nn.fused_loss import linear_cross_entropy
from seqlab.nn.host import real_rows
from seqlab.nn.prompt_cache import PromptCache
from seqlab.ranges import NonNegativeFloat, PositiveFloat, PositiveInt, Probability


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

    def init_state(self, memory: Any, num_beams: int, max_length: int) -> PromptCache:
        return PromptCache(num_beams)

    def step(
        self, tokens: Tensor, memory: tuple[Tensor, Tensor], state: PromptCache
    ) -> tuple[Tensor, PromptCache]:
        def next_logits(ids: Tensor, positions: Tensor) -> Tensor:
            x = self.embedding(ids)
            rotation = rotations(positions, self.head_size, self.rotary_base)
            for block in self.blocks:
                x, _ = block(x, rotation, past=state)
            return self.head(self.norm(x[:, -1]))

        return state.step(next_logits, tokens, *memory), state

    def shard_units(self) -> list[nn.Module]:
        return list(self.blocks)
