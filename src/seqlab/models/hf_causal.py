"""Any causal language model of transformers. B is the number of texts, and K of beams."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
import transformers
from torch import Tensor, nn

from seqlab.models.hf import Adapter, Past, build, max_positions_of, token_states_of, untie
from seqlab.nn.host import mask_where, on_host, real_rows


@dataclass
class CausalPast(Past):
    written: int = 0  # tokens in the cache after the prompt

    def follow_beams(self, parents: Tensor) -> Self:
        texts = torch.arange(len(parents), device=parents.device)
        self.cache.reorder_cache((texts[:, None] * self.num_beams + parents).flatten())
        return self


class HfCausal(Adapter):
    auto = transformers.AutoModelForCausalLM
    continues_source = True

    def __init__(
        self,
        config: dict[str, Any],
        vocab_size: int,
        end_id: int,
        start_id: int | None = None,  # by default, the end token
        untied: Sequence[str] = (),  # weights that are not shared, though the config ties them
        config_overrides: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.start_id, self.end_id = end_id if start_id is None else start_id, end_id
        ids = {"vocab_size": vocab_size, "bos_token_id": self.start_id, "eos_token_id": end_id}
        self.inner = untie(build(self.auto, config | ids, config_overrides), untied)
        self.max_positions = max_positions_of(self.inner)

    def forward(self, ids: Tensor, wanted: Tensor) -> Tensor:
        """Logits (N, vocabulary) after the N `wanted` positions. Padding is on the right."""
        # No logits are computed for the positions before the first that is wanted.
        kept = ids.size(1) - int(on_host(wanted).any(axis=0).argmax())
        output = self.inner(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            use_cache=False,
            logits_to_keep=kept,
        )
        return real_rows(output.logits[:, -kept:], mask_where(wanted, lambda x: x[:, -kept:]))

    def token_states(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return token_states_of(self.inner, ids, lengths)

    def encode(self, source: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return source, mask.long()  # the prompts are read in the first step

    def init_state(self, memory: Any, num_beams: int, max_length: int) -> CausalPast:
        return CausalPast(num_beams)

    def step(
        self, tokens: Tensor, memory: tuple[Tensor, Tensor], state: CausalPast
    ) -> tuple[Tensor, CausalPast]:
        prompts, mask = (x.repeat_interleave(state.num_beams, dim=0) for x in memory)
        ids, written = tokens.flatten(0, 1), state.written + tokens.size(-1)
        ids = ids if state.written else torch.cat([prompts, ids], dim=1)
        mask = nn.functional.pad(mask, (0, written), value=1)
        output = self.inner(
            input_ids=ids,
            attention_mask=mask,
            position_ids=(mask.cumsum(dim=1) - 1).clamp(min=0)[:, -ids.size(1) :],
            cache=state.cache,
            use_cache=True,
            logits_to_keep=1,
        )
        logits = output.logits[:, -1].unflatten(0, tokens.shape[:2])
        return logits, CausalPast(state.num_beams, output.cache, written)
