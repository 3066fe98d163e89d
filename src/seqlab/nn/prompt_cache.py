"""A causal decoder's keys and values during a search, with nothing computed twice.

The start that all prompts share, such as their shots, is computed and stored once. The rest of a
prompt is computed once for all its samples or beams. R is the number of rows (texts times beams),
A of the queries' heads, G of the keys' heads, D their size, and N of the tokens that are fed.
"""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from seqlab.nn.host import on_host, to_device
from seqlab.nn.mixed import without_cudnn_attention

GROWTH = 32  # positions that are added at a time, so that most steps write in place
FEWEST_SHARED = 16  # tokens; a shorter start is not worth a pass of its own
# From ids and their positions, both (R, N), to the logits (R, vocabulary) after the last token.
Model = Callable[[Tensor, Tensor], Tensor]


class PromptCache:
    """The model's attention layers call `attend` in place of their own attention."""

    def __init__(self, num_beams: int) -> None:
        self.num_beams = num_beams
        # By layer, the keys and the values: (2, 1, G, shared_length, D), and (2, R, G, room, D).
        self.shared: dict[Any, Tensor] = {}
        self.own: dict[Any, Tensor] = {}
        self.shared_length = 0
        self.real: Tensor | None = None  # (R, own length), false on padding

    def step(self, model: Model, tokens: Tensor, prompts: Tensor, mask: Tensor) -> Tensor:
        """Logits (B, K, vocabulary) after `tokens` (B, K, N). `prompts` are padded on the left."""
        ids = tokens.flatten(0, 1)
        real = torch.ones_like(ids, dtype=torch.bool)
        if self.real is not None:
            return self._feed(model, ids, real).unflatten(0, tokens.shape[:2])
        prompts, mask = (x.repeat_interleave(self.num_beams, dim=0) for x in (prompts, mask))
        marked = torch.cat([prompts.masked_fill(mask == 0, -1), ids], dim=1)
        texts = [tuple(row[row >= 0].tolist()) for row in on_host(marked)]
        return self._read_prompts(model, texts, ids.device).unflatten(0, tokens.shape[:2])

    def _read_prompts(
        self, model: Model, texts: list[tuple[int, ...]], device: torch.device
    ) -> Tensor:
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}

        def feed(rows: list[tuple[int, ...]]) -> Tensor:
            longest = max(map(len, rows))
            grid = torch.tensor([(-1,) * (longest - len(row)) + row for row in rows])
            return self._feed(model, *(to_device(x, device) for x in (grid.clamp(0), grid >= 0)))

        # Each text keeps its last token, whose logits are wanted.
        columns = enumerate(zip(*(text[:-1] for text in places), strict=False))
        count = next((i for i, x in columns if len(set(x)) > 1), min(map(len, places)) - 1)
        if count >= FEWEST_SHARED:
            feed([texts[0][:count]])
            self.shared = {layer: x[..., :count, :] for layer, x in self.own.items()}
            self.shared_length, self.own, self.real = count, {}, None
        logits = feed([text[self.shared_length :] for text in places])
        rows = to_device(torch.tensor([places[text] for text in texts]), device)
        self._keep_rows(rows)
        return logits[rows]

    def _feed(self, model: Model, ids: Tensor, real: Tensor) -> Tensor:
        self.real = real if self.real is None else torch.cat([self.real, real], dim=1)
        positions = (self.real.cumsum(dim=1)[:, -ids.size(1) :] - 1).clamp(min=0)
        keys = torch.arange(self.real.size(1), device=ids.device)
        queries = keys[-ids.size(1) :, None]
        # Padding sees itself, or its softmax would be over nothing.
        visible = (self.real[:, None, None] & (keys <= queries)) | (keys == queries)
        self._visible = F.pad(visible, (self.shared_length, 0), value=True)  # (R, 1, N, all keys)
        with without_cudnn_attention(ids):
            return model(ids, positions + self.shared_length)

    def attend(
        self, layer: Any, query: Tensor, key: Tensor, value: Tensor, scale: float | None = None
    ) -> Tensor:
        """(R, A, N, D), for the new `query` (R, A, N, D), `key` and `value` (R, G, N, D)."""
        own, shared = self._stored(layer, key, value), self.shared.get(layer)
        query, groups = query.to(own.dtype), query.size(1) // key.size(1)
        if query.size(2) > 1:
            if shared is not None:
                own = torch.cat([shared.expand(-1, len(query), -1, -1, -1), own], dim=3)
            keys, values = own.repeat_interleave(groups, dim=2) if groups > 1 else own
            return F.scaled_dot_product_attention(query, keys, values, self._visible, scale=scale)

        # The heads that share their keys take the place of the N tokens: (R, G, A / G, D).
        grouped = query.reshape(len(query), -1, groups, query.size(-1))
        if shared is None:
            mixed = F.scaled_dot_product_attention(
                grouped, own[0], own[1], self._visible, scale=scale
            )
        else:
            mixed = self._with_shared(grouped * (scale or query.size(-1) ** -0.5), shared, own)
        return mixed.reshape(len(query), -1, 1, value.size(-1))

    def _with_shared(self, query: Tensor, shared: Tensor, own: Tensor) -> Tensor:
        """All rows meet the shared keys in one product, so those are neither copied nor reread."""

        def of_all_rows(x: Tensor, matrix: Tensor) -> Tensor:
            product = x.transpose(0, 1).flatten(1, 2) @ matrix[0]  # (G, R * A / G, ...)
            return product.unflatten(1, (len(x), -1)).transpose(0, 1)

        scores = torch.cat([of_all_rows(query, shared[0].mT), query @ own[0].mT], dim=-1)
        wide = torch.promote_types(scores.dtype, torch.float32)
        weights = scores.masked_fill_(~self._visible, -torch.inf).softmax(-1, wide)
        first, rest = weights.to(own.dtype).tensor_split([self.shared_length], dim=-1)
        return of_all_rows(first, shared[1]) + rest @ own[1]

    def _stored(self, layer: Any, key: Tensor, value: Tensor) -> Tensor:
        """The rows' own keys and values, with these added."""
        assert self.real is not None
        new, length = torch.stack([key.to(value.dtype), value]), self.real.size(1)
        stored = self.own.get(layer, new[..., :0, :])
        if length > stored.size(3):
            stored = self.own[layer] = F.pad(stored, (0, 0, 0, length + GROWTH - stored.size(3)))
        stored[..., length - new.size(3) : length, :] = new
        return stored[..., :length, :]

    def keep_texts(self, rows: Tensor) -> Self:
        beams = torch.arange(self.num_beams, device=rows.device)
        return self._keep_rows((rows[:, None] * self.num_beams + beams).flatten())

    def follow_beams(self, parents: Tensor) -> Self:
        texts = torch.arange(len(parents), device=parents.device)
        return self._keep_rows((texts[:, None] * self.num_beams + parents).flatten())

    def _keep_rows(self, rows: Tensor) -> Self:
        assert self.real is not None
        for layer, stored in self.own.items():  # one at a time, so memory never doubles
            self.own[layer] = stored.index_select(1, rows)
        self.real = self.real[rows]
        return self
