"""Any causal language model of transformers. B is the number of texts, and K of beams."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
import transformers
from torch import Tensor, nn
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from seqlab.models.hf import (
    Adapter,
    Past,
    build,
    max_positions_of,
    token_states_of,
    untie,
    with_cache,
)
from seqlab.nn.fused_loss import linear_cross_entropy
from seqlab.nn.host import mask_where, on_host, real_rows
from seqlab.nn.linear import TunedLinear
from seqlab.nn.prefix_tree import PrefixTree, prefix_tree
from seqlab.nn.prompt_cache import PromptCache

# The model types that can be run on a prefix tree: their tokens interact only through attention,
# and they take positions from `position_ids`. A test compares each with the padded batch.
TREE_TYPES = ["gemma", "gemma3_text", "gpt2", "gpt_neox", "granite", "llama", "mistral", "olmo2"]
TREE_TYPES += ["phi", "phi3", "qwen2", "qwen3", "smollm3"]
# Those whose logits are the plain product of their last states and their output layer.
PLAIN_HEADS = ["gemma", "gpt2", "llama", "mistral", "olmo2", "phi3", "qwen2", "qwen3", "smollm3"]
TREE_ATTENTION = "seqlab_tree_sdpa"


def tree_attention(
    layer: nn.Module, *tensors: Any, tree: PrefixTree | PromptCache | None = None, **options: Any
) -> tuple[Tensor, None]:
    """transformers' sdpa attention. With a tree, it runs on the nodes as a padded batch.

    In a search, the cache takes the tree's place.
    """
    if tree is None:
        return sdpa_attention_forward(layer, *tensors, **options)
    if isinstance(tree, PromptCache):
        query, key, value = tensors[:3]
        mixed = tree.attend(layer, query, key, value, options.get("scaling"))
        return mixed.transpose(1, 2).contiguous(), None
    # From (1, heads, nodes, size) to (B, heads, length, size).
    query, key, value = (tree.pad(x[0].transpose(0, 1)).transpose(1, 2) for x in tensors[:3])
    grid, _ = sdpa_attention_forward(layer, query, key, value, None, **options)
    return tree.pack(grid)[None], None


transformers.AttentionInterface.register(TREE_ATTENTION, tree_attention)
transformers.AttentionMaskInterface.register(TREE_ATTENTION, sdpa_mask)


@dataclass
class CausalPast(Past):
    written: Tensor | None = None  # (B * K, tokens) after the prompt
    is_long: bool = False  # whether the cache was made with LongRoPE's long frequencies

    def keep_texts(self, rows: Tensor) -> Self:
        return self._reorder(rows, torch.arange(self.num_beams, device=rows.device))

    def follow_beams(self, parents: Tensor) -> Self:
        return self._reorder(torch.arange(len(parents), device=parents.device), parents)

    def _reorder(self, texts: Tensor, beams: Tensor) -> Self:
        rows = (texts[:, None] * self.num_beams + beams).flatten()
        if self.cache is not None:
            self.cache.reorder_cache(rows)
        self.written = None if self.written is None else self.written[rows]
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
        self.max_positions, built = max_positions_of(self.inner), self.inner.config
        if built.model_type in TREE_TYPES and built._attn_implementation == "sdpa":
            built._attn_implementation = TREE_ATTENTION
        # LongRoPE, as in Phi-3, has other frequencies for a text of over `rope_limit` tokens.
        # transformers chooses them for a whole batch, and we do for each text.
        rope = getattr(built, "rope_parameters", None) or {}
        is_longrope = rope.get("rope_type") == "longrope"
        self.rope_limit = rope["original_max_position_embeddings"] if is_longrope else None

    @property
    def takes_gold(self) -> bool:
        """A subclass with a `forward` of its own has to be asked for its logits."""
        return type(self).forward is HfCausal.forward

    def forward(self, ids: Tensor, wanted: Tensor, gold: Tensor | None = None) -> Tensor:
        """Logits (N, vocabulary) after the N `wanted` positions. Padding is on the right.

        Given those tokens as `gold` (N,), this returns the mean cross-entropy instead.
        """
        if gold is not None:
            return self._loss(ids, wanted, gold)
        if self.rope_limit is None or ids.size(1) <= self.rope_limit:
            return self._logits(ids, wanted)
        is_long = wanted[:, self.rope_limit :].any(dim=1)
        groups = (is_long, ids.size(1)), (~is_long, self.rope_limit)
        found = [self._logits(ids[x, :n], wanted[x, :n]) for x, n in groups if wanted[x].any()]
        return _in_order(found, is_long.repeat_interleave(wanted.sum(dim=1)))

    def _loss(self, ids: Tensor, wanted: Tensor, gold: Tensor) -> Tensor:
        """Where possible without all logits at once, which outweigh checkpointed activations."""
        head, length = self.inner.get_output_embeddings(), ids.size(1)
        is_plain = self.inner.config.model_type in PLAIN_HEADS and type(head) is TunedLinear
        if not (is_plain and self._can_share_prefixes(length) and self.rope_limit is None):
            return nn.functional.cross_entropy(self.forward(ids, wanted), gold)
        tree = prefix_tree(ids, wanted)
        states = self.inner.base_model(**_tree_inputs(ids, tree))[0][0]
        return linear_cross_entropy(states.index_select(0, tree.wanted), head.weight, gold)

    def _can_share_prefixes(self, length: int) -> bool:
        window = getattr(self.inner.config, "sliding_window", None) or length
        return self.inner.config._attn_implementation == TREE_ATTENTION and length <= window

    def _logits(self, ids: Tensor, wanted: Tensor) -> Tensor:
        if self._can_share_prefixes(ids.size(1)):
            tree = prefix_tree(ids, wanted)
            return self.inner(**_tree_inputs(ids, tree), logits_to_keep=tree.wanted).logits[0]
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

    def init_state(self, memory: Any, num_beams: int, max_length: int) -> Any:
        length = memory[0].size(1) + max_length
        if self._can_share_prefixes(length) and length <= (self.rope_limit or length):
            return PromptCache(num_beams)
        return CausalPast(num_beams)

    def step(self, tokens: Tensor, memory: tuple[Tensor, Tensor], state: Any) -> tuple[Tensor, Any]:
        def next_logits(ids: Tensor, positions: Tensor) -> Tensor:
            return self.inner(**_inputs(ids, positions, state), logits_to_keep=1).logits[:, -1]

        if isinstance(state, PromptCache):
            return state.step(next_logits, tokens, *memory), state
        return self._step_with_their_cache(tokens, memory, state)

    def _step_with_their_cache(
        self, tokens: Tensor, memory: tuple[Tensor, Tensor], state: CausalPast
    ) -> tuple[Tensor, CausalPast]:
        prompts, mask = (x.repeat_interleave(state.num_beams, dim=0) for x in memory)
        new = tokens.flatten(0, 1)
        written = new if state.written is None else torch.cat([state.written, new], dim=1)
        mask = nn.functional.pad(mask, (0, written.size(1)), value=1)
        cache, is_long = state.cache, False
        if self.rope_limit is not None:
            are_long = mask.sum(dim=1) > self.rope_limit
            if (
                not (is_long := bool(are_long.all())) and are_long.any()
            ):  # so no cache fits all rows
                whole = torch.cat([prompts, written], dim=1)
                found = [self._next(whole[x], mask[x], None)[0] for x in (are_long, ~are_long)]
                logits = _in_order(found, are_long).unflatten(0, tokens.shape[:2])
                return logits, CausalPast(state.num_beams, None, written)
            cache = cache if is_long == state.is_long else None
        ids = torch.cat([prompts, written], dim=1) if cache is None else new
        logits, cache = self._next(ids, mask, cache)
        past = CausalPast(state.num_beams, cache, written, is_long)
        return logits.unflatten(0, tokens.shape[:2]), past

    def _next(self, ids: Tensor, mask: Tensor, cache: Any) -> tuple[Tensor, Any]:
        return with_cache(
            self.inner,
            cache,
            input_ids=ids,
            attention_mask=mask,
            position_ids=(mask.cumsum(dim=1) - 1).clamp(min=0)[:, -ids.size(1) :],
            logits_to_keep=1,
        )


def _tree_inputs(ids: Tensor, tree: PrefixTree) -> dict[str, Any]:
    """The model reads all nodes as one text. Only its attention sees the separate texts."""
    return _inputs(tree.pack(ids[:, : tree.nodes.size(1)])[None], tree.positions[None], tree)


def _inputs(ids: Tensor, positions: Tensor, tree: PrefixTree | PromptCache) -> dict[str, Any]:
    # The mask is never read. Given a 4D one, transformers does not build a causal mask of its own.
    inputs = {
        "input_ids": ids,
        "position_ids": positions,
        "attention_mask": ids.new_ones(1, 1, 1, 1),
    }
    return inputs | {"tree": tree, "use_cache": False}


def _in_order(parts: list[Tensor], is_first: Tensor) -> Tensor:
    """The rows of `parts` are those where `is_first` is true, and then the others."""
    return torch.cat(parts)[(~is_first).argsort(stable=True).argsort()]
