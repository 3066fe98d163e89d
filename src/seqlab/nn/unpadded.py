"""Attention for concatenated texts, so that no work is spent on padding.

N is the number of rows in all texts together, B of texts and K of beams; S is a source's length,
A the number of heads and D their size. Scores are not scaled: that is left to the queries.
"""

import torch
from torch import Tensor

from seqlab.nn.caches import BeamCache
from seqlab.nn.linear import HAS_AVX512, onednn_linear, only_predicts_in_float32, suits_onednn
from seqlab.nn.mixed import fused_attention

LONG_TEXT = 384  # from this many tokens on, oneDNN's use of AVX-512 pays for a call for each head


def within_texts(qkv: Tensor, lengths: list[int], bias: Tensor, dropout: float) -> Tensor:
    """Self-attention: (N, 3, A, D) -> (N, A, D). `bias` is (A, S, S) for the longest text."""
    outputs = []
    for text, n in zip(qkv.split(lengths), lengths, strict=True):
        if n >= LONG_TEXT and HAS_AVX512 and not dropout and suits_onednn(text):
            outputs.append(_head_by_head(text, bias[:, :n, :n]))
        else:
            k, v = text[:, 1:].permute(1, 2, 0, 3)
            outputs.append(_one_text(text[:, 0], k, v, bias[None, :, :n, :n], dropout))
    return torch.cat(outputs)


def within_beams(qkv: Tensor, cache: BeamCache, layer: int, bias: Tensor) -> Tensor:
    """A text's K beams are K queries over one store; `bias` (B, A, K, slots) keeps them apart."""
    qkv = qkv.unflatten(0, cache.newest.shape)  # (B, K, 3, A, D)
    k, v = cache.store(layer, qkv[:, :, 1:])
    out = fused_attention(qkv[:, :, 0].transpose(1, 2), k, v, bias, scale=1.0)
    return out.transpose(1, 2).flatten(0, 1)


def to_sources(q: Tensor, sources: list[Tensor], counts: list[int], dropout: float) -> Tensor:
    """`counts` says how many queries, be they beams or positions, read each source (2, A, S, D)."""
    if len(set(counts)) == 1 and not dropout and only_predicts_in_float32(q):
        return _beams_to_sources(q.unflatten(0, (len(counts), -1)), sources)
    pairs = zip(q.split(counts), map(Tensor.contiguous, sources), strict=True)
    return torch.cat([_one_text(queries, k, v, None, dropout) for queries, (k, v) in pairs])


def laid_out(kv: Tensor) -> Tensor:
    """A source's (2, A, S, D), stored as `to_sources` reads it fastest."""
    return kv.mT.contiguous().mT if only_predicts_in_float32(kv) else kv.contiguous()


def _beams_to_sources(q: Tensor, sources: list[Tensor]) -> Tensor:
    """(B, K, A, D) -> (B * K, A, D). For so few queries, two products beat the fused kernel."""
    by_head = q.transpose(1, 2).contiguous()
    outputs = torch.empty_like(by_head.mT, memory_format=torch.contiguous_format)  # (B, A, D, K)
    for queries, kv, output in zip(by_head, sources, outputs, strict=True):
        k, v = kv.mT  # (A, D, S)
        torch.bmm(v, torch.bmm(queries, k).softmax(dim=-1).mT, out=output)
    return outputs.permute(0, 3, 1, 2).flatten(0, 1)


def _one_text(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, dropout: float) -> Tensor:
    """Queries (Q, A, D) over keys and values (A, S, D)."""
    q = q.transpose(0, 1)
    out = fused_attention(q[None], k[None], v[None], bias, dropout, scale=1.0)
    return out[0].transpose(0, 1)  # (Q, A, D)


def _head_by_head(qkv: Tensor, bias: Tensor) -> Tensor:
    """One text's self-attention, (S, 3, A, D) -> (S, A, D)."""
    heads = []
    for (q, k, v), head_bias in zip(qkv.permute(2, 1, 0, 3).contiguous(), bias, strict=True):
        scores = onednn_linear(q, k).add_(head_bias)  # (S, S)
        heads.append(onednn_linear(torch.softmax(scores, dim=1, out=scores), v.T))
    return torch.stack(heads, dim=1)
