"""Batched beam search that returns what transformers' `generate` does, token for token.

B is the number of texts still being searched, K of beams, T of tokens and V the vocabulary size.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from seqlab.contracts import ContinuesSource, implements, is_padded
from seqlab.errors import InputError
from seqlab.search.bans import PADDING, ban_tokens, penalised
from seqlab.search.decoder import Decoder, follow_beams, keep_texts
from seqlab.search.options import SearchOptions
from seqlab.search.sampling import Noise, narrowed
from seqlab.search.stops import Stops

# The score of an unused slot. It is finite, as in transformers, so that it outranks a banned token.
UNUSED = -1e9


class Hypothesis(NamedTuple):
    tokens: list[int]  # without the start token; with the end token, unless max_length cut it
    score: float  # log-probability / len(tokens) ** length_penalty


class Pool(NamedTuple):
    """The K best finished hypotheses of each text, best first."""

    tokens: Tensor  # (B, K, max_length)
    lengths: Tensor  # (B, K), with the start token
    scores: Tensor  # (B, K)
    filled: Tensor  # (B, K)

    @classmethod
    def empty(cls, start: Tensor, max_length: int) -> "Pool":
        lengths = torch.ones_like(start[..., 0])
        return cls(F.pad(start, (0, max_length - 1)), lengths, lengths * UNUSED, lengths == 0)

    def offer(self, tokens: Tensor, scores: Tensor, finished: Tensor) -> "Pool":
        """Add those candidates (B, any number) that are `finished` and among the K best so far."""
        length = tokens.size(-1)
        offered = Pool(
            F.pad(tokens, (0, self.tokens.size(-1) - length)),
            torch.full_like(finished, length, dtype=torch.long),
            scores + ~finished * UNUSED,
            finished,
        )
        merged = Pool(*(torch.cat(pair, dim=1) for pair in zip(self, offered, strict=True)))
        return follow_beams(merged, merged.scores.topk(self.scores.size(1)).indices)

    def best(self, row: int, count: int, length_penalty: float = 1.0) -> list[Hypothesis]:
        """Without empty slots, and without what an unused beam or a banned token has led to.

        A score that is NaN stays, so that the caller can tell a broken model from a ban.
        """
        slots = zip(*(field[row].tolist() for field in self), strict=True)
        return [
            Hypothesis(tokens[1:length], score)
            for tokens, length, score, filled in slots
            if math.isnan(score) or (filled and score * (length - 1) ** length_penalty > UNUSED / 2)
        ][:count]


class Beams:
    """The prefixes being extended, with the decoder's memory and state kept in step."""

    def __init__(
        self,
        model: Decoder,
        source: Tensor,
        mask: Tensor,
        options: SearchOptions,
        seeds: Sequence[int] = (),
        stops: Stops | None = None,
    ) -> None:
        self.model, self.options, self.stops = model, options, stops
        self.end_ids = options.end_ids(model.end_id)
        self.noise = Noise(seeds)
        self.texts = list(range(len(source)))  # each row's place in the caller's batch
        self.tokens = source.new_full((len(source), options.num_beams, 1), model.start_id)
        self.prompts = source[:, :0]  # what comes before the start token
        if implements(model, ContinuesSource):
            ids, mask = source[mask], mask.flip(1)  # move the padding to the left
            source = torch.zeros_like(source).masked_scatter(mask, ids)
            self.tokens[...] = source[:, -1, None, None]
            source, mask = source[:, :-1], mask[:, :-1]
            self.prompts = source.masked_fill(~mask, PADDING)
        self.memory = self.model.encode(source, mask)
        self.state = None
        self.finished: set[int] = set()  # texts that are done, whether or not their rows have gone

    def next_logits(self) -> Tensor:
        if self.state is None:
            room = self.options.length_limit if self.options.use_cache else self.tokens.size(-1)
            state = self.model.init_state(self.memory, self.options.num_beams, room)
            logits, state = self.model.step(self.tokens, self.memory, state)
        else:
            logits, state = self.model.step(self.tokens[..., -1:], self.memory, self.state)
        self.state = state if self.options.use_cache else None
        if max(self.end_ids) >= logits.size(-1):
            raise InputError(f"The model has {logits.size(-1)} tokens: fix search.eos_token_id.")
        return logits.float()  # (B, K, V)

    def has_ended(self, texts: Tensor) -> Tensor:
        """(B, K), for `texts` (B, K, T) that have just got their last token."""
        ended = reduce(torch.logical_or, (texts[..., -1] == end_id for end_id in self.end_ids))
        if self.stops is None:
            return ended
        stopped = [[*map(self.stops.is_in, own)] for own in texts[..., 1:].tolist()]
        return ended | torch.tensor(stopped).to(ended.device)

    def adjusted(self, scores: Tensor) -> Tensor:
        """`scores` (B, K, V) under the options. The bans also change `scores` itself."""
        options, history = self.options, self.tokens
        if self.prompts.size(1):
            prompts = self.prompts[:, None].expand(-1, history.size(1), -1)
            history = torch.cat([prompts, history], dim=-1)
        ban_tokens(scores, self.tokens, self.model.end_id, options, history)
        scores = penalised(scores, history, options.repetition_penalty)
        return narrowed(scores, options) if options.do_sample else scores

    def choose(self, scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Like `scores.topk(count)`, for (B, candidates), but drawn at random under `do_sample`."""
        if not self.options.do_sample:
            return scores.max(dim=-1, keepdim=True) if count == 1 else scores.topk(count)
        drawn = self.noise.draw(scores, self.texts, count)
        chosen, order = scores.gather(-1, drawn).sort(descending=True)
        return chosen, drawn.gather(-1, order)

    def finish(self, done: Tensor) -> list[int]:
        """The rows whose texts are `done` (B,) now for the first time. A step's only wait."""
        flags = enumerate(done.tolist())
        rows = [row for row, flag in flags if flag and self.texts[row] not in self.finished]
        self.finished.update(self.texts[row] for row in rows)
        return rows

    def drop_finished(self, per_text: Any) -> Any:
        """Take finished texts out of the batch, and out of the caller's tensors `per_text`.

        On the padded path they stay until they are half of the batch, so that few shapes occur.
        """
        rows = [row for row, text in enumerate(self.texts) if text not in self.finished]
        most = len(self.texts) // 2 if is_padded(self.model, self.tokens) else len(self.texts) - 1
        if len(rows) > most:
            return per_text
        self.texts = [self.texts[row] for row in rows]
        self._keep_rows(kept := self.index(rows))
        return keep_texts(per_text, kept)

    def index(self, rows: list[int]) -> Tensor:
        device = self.tokens.device
        return torch.tensor(rows, dtype=torch.long).to(device, non_blocking=device.type == "cuda")

    def keep(self, rows: Tensor) -> None:
        self.texts = [self.texts[row] for row in rows.tolist()]
        self._keep_rows(rows)

    def _keep_rows(self, rows: Tensor) -> None:
        self.prompts, self.tokens, self.memory, self.state = keep_texts(
            (self.prompts, self.tokens, self.memory, self.state), rows
        )


class _Results:
    """The pools of the finished texts. They stay on the device until the search is over."""

    def __init__(self) -> None:
        self.texts: list[int] = []
        self.pools: list[Pool] = []

    def add(self, beams: Beams, pool: Pool, rows: list[int]) -> None:
        self.texts += [beams.texts[row] for row in rows]
        self.pools.append(keep_texts(pool, beams.index(rows)))

    def on_host(self) -> Pool:
        """With a row for each of `texts`."""
        return Pool(*(torch.cat(parts).cpu() for parts in zip(*self.pools, strict=True)))


@torch.no_grad()
def beam_search(
    model: Decoder,
    source: Tensor,
    mask: Tensor,
    options: SearchOptions,
    seeds: Sequence[int] | None = None,
    decode: Callable[[list[int]], str] | None = None,
) -> list[list[Hypothesis]]:
    """The best `num_return_sequences` hypotheses, best first, for each row of `source` (B, S).

    There are fewer if the options allow fewer, where transformers adds repeats that score -1e9.
    With `do_sample`, each row has its own seed. With one beam, the samples are not sorted by score.
    `decode` gives the text of some tokens, which `options.stop` needs.
    """
    if options.unsupported:
        raise InputError(
            f"The model's generation settings ask for {', '.join(options.unsupported)}, which this "
            "search lacks. To write other texts than its makers meant, set search.unsupported=null."
        )
    if not len(source):
        return []
    if options.stop and decode is None:
        raise InputError("search.stop needs the tokens' text: pass decode= to beam_search.")
    stops = Stops(options.stop, decode) if options.stop and decode else None
    if options.do_sample and seeds is None:
        seeds = torch.randint(2**62, (len(source),)).tolist()
    if options.num_beams > 1:
        found = _search(Beams(model, source, mask, options, seeds or (), stops))
        return [found[text] for text in range(len(source))]
    count = options.num_return_sequences  # each sample is a row of its own
    rows, real = (x.repeat_interleave(count, dim=0) for x in (source, mask))
    seeds = [hash((seed, sample)) % 2**63 for seed in seeds or () for sample in range(count)]
    found = _greedy(Beams(model, rows, real, options, seeds, stops))
    return [
        [x for i in range(count) for x in found[text * count + i]] for text in range(len(source))
    ]


def _search(beams: Beams) -> dict[int, list[Hypothesis]]:
    options, width = beams.options, beams.options.num_beams
    # Each beam may end with each end token, so this many candidates leave K to go on with.
    wanted = (1 + len(beams.end_ids)) * width
    pool = Pool.empty(beams.tokens, options.length_limit)
    scores = pool.scores.clone()  # (B, K)
    scores[:, 0] = 0.0  # the beams start out alike, so only the first counts
    results = _Results()

    while beams.texts:
        length = beams.tokens.size(-1)  # of the candidates, without their start token
        log_probs = beams.adjusted(beams.next_logits().log_softmax(dim=-1))

        scores, best = beams.choose(log_probs.add_(scores[..., None]).flatten(1), wanted)
        parents, token = best // log_probs.size(-1), best % log_probs.size(-1)  # (B, wanted)
        candidates = torch.cat([follow_beams(beams.tokens, parents), token[..., None]], dim=-1)
        at_limit = length + 1 == options.length_limit
        ended = beams.has_ended(candidates) | at_limit

        finished = ended.clone()
        finished[:, width:] = False
        pool = pool.offer(candidates, scores / length**options.length_penalty, finished)

        scores, survivors = (scores + ended * UNUSED).topk(width)
        beams.tokens, parents = follow_beams((candidates, parents), survivors)
        beams.state = follow_beams(beams.state, parents)

        done = _cannot_improve(pool, scores[:, 0], length, options) | at_limit
        if rows := beams.finish(done):
            results.add(beams, pool, rows)
            pool, scores = beams.drop_finished((pool, scores))
    pool, count = results.on_host(), options.num_return_sequences
    return {x: pool.best(row, count, options.length_penalty) for row, x in enumerate(results.texts)}


def _cannot_improve(pool: Pool, best_open: Tensor, length: int, options: SearchOptions) -> Tensor:
    """Which texts are done. This is an estimate, unless `early_stopping="never"`."""
    if options.early_stopping == "never" and options.length_penalty > 0:
        length = options.length_limit - 1
    hope = best_open / length**options.length_penalty
    to_beat = torch.where(pool.filled, pool.scores[:, -1:], UNUSED)
    done = ~(hope[:, None] > to_beat).any(dim=1)
    return done | pool.filled.all(dim=1) if options.early_stopping is True else done


def _greedy(beams: Beams) -> dict[int, list[Hypothesis]]:
    """One beam needs no pool: it takes one token at a time, and the first end token is final."""
    options = beams.options
    scores = torch.zeros(len(beams.texts), device=beams.tokens.device)
    results = _Results()

    while beams.texts:
        length = beams.tokens.size(-1)
        logits = beams.next_logits()
        normaliser = logits.logsumexp(dim=-1)
        _, token = beams.choose(beams.adjusted(logits)[:, 0], 1)  # (B, 1)
        if options.forced_token(length) is None:
            scores += (logits[:, 0].gather(1, token) - normaliser)[:, 0]
        beams.tokens = torch.cat([beams.tokens, token[..., None]], dim=-1)

        done = beams.has_ended(beams.tokens)[:, 0] | (length + 1 == options.length_limit)
        if rows := beams.finish(done):
            tokens = F.pad(beams.tokens, (0, options.length_limit - length - 1))
            lengths, allowed = torch.full_like(token, length), scores[:, None] != -torch.inf
            results.add(beams, Pool(tokens, lengths + 1, scores[:, None], allowed), rows)
            scores = beams.drop_finished(scores)

    found, columns = {}, (x[:, 0].tolist() for x in results.on_host())
    for text, ids, end, score, is_allowed in zip(results.texts, *columns, strict=True):
        only = Hypothesis(ids[1:end], score / (end - 1) ** options.length_penalty)
        found[text] = [only] if is_allowed else []
    return found
