"""Answer with one vector for a text, which is pooled from an encoder's states."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from tokenizers import Tokenizer, normalizers
from torch import Tensor, nn

from seqlab.contracts import Encodes, LimitsLength, implements
from seqlab.data.preprocess import Preprocessor
from seqlab.errors import InputError
from seqlab.nn.host import to_device

# In a batch. A CPU is fastest while its cache holds them, and a GPU with few large batches.
TOKENS_ON_CPU, TOKENS_ELSEWHERE = 2**11, 2**16


@dataclass(frozen=True)
class Embedding:
    """How a model's makers embed a text. The names of the poolings are sentence-transformers'."""

    poolings: Sequence[str] = ("mean",)  # whose vectors are concatenated
    normalise: bool = False
    max_length: int | None = None
    lowercase: bool = False
    prefix: str = ""
    pools_prefix: bool = True
    width: int | None = None  # the dimensions that are kept
    unknown_modules: Sequence[str] = ()

    def preprocessor(self, usual: Preprocessor, model: nn.Module) -> Preprocessor:
        """`usual` is the one that the model predicts with. A prefix of its own is kept."""
        positions = model.max_positions if implements(model, LimitsLength) else None
        limits = filter(None, [self.max_length or usual.max_source_length, positions])
        tokenizer, prefix = usual.tokenizer, usual.prefix or self.prefix
        if self.lowercase:
            tokenizer = Tokenizer.from_str(tokenizer.to_str())
            steps = filter(None, [normalizers.Lowercase(), tokenizer.normalizer])
            tokenizer.normalizer = normalizers.Sequence([*steps])
        limit = min(limits, default=None)
        return replace(
            usual, tokenizer=tokenizer, prefix=prefix, max_source_length=limit, markers=()
        )


class Embedder:
    def __init__(self, model: nn.Module, embedding: Embedding, preprocessor: Preprocessor) -> None:
        self.model, self.embedding, self.preprocessor = model, embedding, preprocessor
        self.skipped = 0  # tokens at the start of each text that are not pooled
        if preprocessor.prefix and not embedding.pools_prefix:
            (with_prefix,), (_, closing) = preprocessor.sources([""])[0], preprocessor.special_ids
            self.skipped = len(with_prefix) - len(closing)

    @property
    def tokens_at_once(self) -> int:
        return TOKENS_ON_CPU if next(self.model.parameters()).is_cpu else TOKENS_ELSEWHERE

    def __call__(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """(texts, width), from the texts' ids, which are concatenated."""
        device, embedding = next(self.model.parameters()).device, self.embedding
        if not implements(self.model, Encodes):
            raise InputError(
                f"{type(self.model).__name__} has no states to embed a text with: give it a method "
                "token_states(ids, lengths), as contracts.py describes."
            )
        if embedding.unknown_modules:
            raise InputError(
                f"This model embeds a text with a {embedding.unknown_modules[0]} module, which "
                "seqlab lacks: use sentence-transformers for it."
            )
        states, mask = self.model.token_states(*(_on(x, device) for x in (ids, lengths)))
        mask = mask.bool() & (torch.arange(mask.size(1), device=device) >= self.skipped)
        vectors = torch.cat([pooled(states.float(), mask, x) for x in embedding.poolings], dim=1)
        if embedding.normalise:
            vectors = nn.functional.normalize(vectors, dim=1)
        return vectors[:, : embedding.width]


def _on(x: Tensor, device: torch.device) -> Tensor:
    """A tensor from the host stays known there, so that the model need not wait to read it."""
    return x if x.device == device else to_device(x, device)


def pooled(states: Tensor, mask: Tensor, pooling: str) -> Tensor:
    """(B, H), from `states` (B, S, H) where `mask` (B, S) is true."""
    if pooling == "max":
        return states.masked_fill(~mask[..., None], -torch.inf).amax(dim=1)
    counts = mask.cumsum(dim=1)
    weights = {
        "mean": mask,
        "mean_sqrt_len_tokens": mask,
        "weightedmean": mask * torch.arange(1, mask.size(1) + 1, device=mask.device),
        "cls": mask & (counts == 1),
        "lasttoken": mask & (counts == counts[:, -1:]),
    }
    if pooling not in weights:
        raise InputError(f"This model pools by {pooling!r}: use sentence-transformers for it.")
    sums = (states.masked_fill(~mask[..., None], 0) * weights[pooling][..., None]).sum(dim=1)
    total = weights[pooling].sum(dim=1, keepdim=True).clamp(min=1)
    return sums / (total.sqrt() if pooling == "mean_sqrt_len_tokens" else total)
