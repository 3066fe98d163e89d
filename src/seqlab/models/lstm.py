"""LSTM encoder-decoders. B is batch, K beams, S source length, T target length, H width."""

from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from seqlab.errors import InputError, require_positive
from seqlab.nn.attention import attend, attention_weights
from seqlab.nn.host import on_host, real_rows, to_device
from seqlab.nn.mixed import recurrent
from seqlab.nn.pointer import Pointer, Pointing
from seqlab.nn.scan import scan
from seqlab.nn.sequences import to_grid
from seqlab.ranges import NonNegativeFloat, NonNegativeInt, Probability


class Memory(NamedTuple):
    """What the decoder knows of the source."""

    keys: Tensor  # (B, S, H)
    values: Tensor  # (B, S, H)
    mask: Tensor  # (B, S)
    hidden: Tensor  # (B, layers, H), the encoder's final state
    cell: Tensor  # (B, layers, H)
    trace: list[Tensor] | None = None  # collects the attention's weights, for a picture
    source: Tensor | None = None  # (B, S), the ids that a pointer can copy

    def context(self, queries: Tensor) -> Tensor:
        """Attend from queries (B * K, ..., H); a text's beams share one copy of its source."""
        by_text = queries.reshape(len(self.keys), -1, queries.size(-1))
        if self.trace is not None:
            self.trace.append(attention_weights(by_text, self.keys, self.mask))
        return attend(by_text, self.keys, self.values, self.mask).view(queries.shape)


class State(NamedTuple):
    """The decoder's recurrent state. Rows are (B * K,) in a decoder and (B, K) in the search."""

    hidden: Tensor  # (rows, layers, H)
    cell: Tensor  # (rows, layers, H)
    feed: Tensor  # (rows, H), the previous attentional vector; read by input feeding alone


def stacked_lstm(
    inputs: int, width: int, layers: int, dropout: float, bidirectional: bool = False
) -> nn.LSTM:
    between = dropout if layers > 1 else 0.0
    return nn.LSTM(
        inputs, width, layers, batch_first=True, dropout=between, bidirectional=bidirectional
    )


def run_lstm(
    lstm: nn.LSTM, inputs: Tensor, hidden: Tensor, cell: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Call `nn.LSTM` with states that have their rows first, as the search needs them."""
    start = [x.transpose(0, 1).contiguous() for x in (hidden, cell)]
    outputs, (hidden, cell) = recurrent(lstm, inputs, start)
    return outputs, hidden.transpose(0, 1), cell.transpose(0, 1)


class PlainDecoder(nn.Module):
    """Sees the source only through its first state (Sutskever et al., 2014)."""

    def __init__(self, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.lstm = stacked_lstm(width, width, layers, dropout)
        self.dropout = nn.Dropout(dropout)

    def forward(self, inputs: Tensor, memory: Memory, state: State) -> tuple[Tensor, State]:
        outputs, hidden, cell = run_lstm(self.lstm, inputs, state.hidden, state.cell)
        return self.dropout(outputs), State(hidden, cell, state.feed)


class InputFeedingDecoder(nn.Module):
    """Attention whose result both predicts the token and enters the next step (Luong et al., 2015).

    Each step waits for the last one's attention, so this runs on the scan, not on `nn.LSTM`.
    """

    def __init__(self, width: int, layers: int, dropout: float, tanh: bool) -> None:
        super().__init__()
        self.cells = nn.ModuleList(
            nn.LSTMCell(2 * width if layer == 0 else width, width) for layer in range(layers)
        )
        self.combine = nn.Linear(2 * width, width, bias=False)
        self.activation = nn.Tanh() if tanh else nn.Identity()
        self.dropout = nn.Dropout(dropout)

    def forward(self, inputs: Tensor, memory: Memory, state: State) -> tuple[Tensor, State]:
        def step(state: State, embedded: Tensor) -> tuple[State, Tensor]:
            x = torch.cat([embedded, state.feed], dim=-1)
            hiddens, cells = [], []
            for layer, lstm_cell in enumerate(self.cells):
                x = self.dropout(x) if layer > 0 else x
                x, cell = lstm_cell(x, (state.hidden[:, layer], state.cell[:, layer]))
                hiddens.append(x)
                cells.append(cell)
            combined = self.combine(torch.cat([memory.context(x), x], dim=-1))
            feed = self.dropout(self.activation(combined))
            return State(torch.stack(hiddens, dim=1), torch.stack(cells, dim=1), feed), feed

        outputs, state = scan(step, state, inputs.transpose(0, 1))
        return outputs.transpose(0, 1), state


class FusedDecoder(nn.Module):
    """LSTM, attention, LSTM, with a residual and a layer norm.

    The upper LSTM remembers past attention, as input feeding does, but nothing flows back down,
    so each part handles all time steps in one fused call.
    """

    def __init__(self, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        if layers < 2:
            raise InputError("The fused variant attends between two layers: set num_layers >= 2.")
        self.lower = stacked_lstm(width, width, layers - 1, dropout)
        self.upper = stacked_lstm(2 * width, width, 1, dropout)
        self.norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, inputs: Tensor, memory: Memory, state: State) -> tuple[Tensor, State]:
        lower, h0, c0 = run_lstm(self.lower, inputs, state.hidden[:, :-1], state.cell[:, :-1])
        context = memory.context(lower)
        both = self.dropout(torch.cat([lower, context], dim=-1))
        upper, h1, c1 = run_lstm(self.upper, both, state.hidden[:, -1:], state.cell[:, -1:])
        outputs = self.dropout(self.norm(upper + context))
        return outputs, State(torch.cat([h0, h1], dim=1), torch.cat([c0, c1], dim=1), state.feed)


class LSTMSeq2Seq(nn.Module):
    """A stacked LSTM encoder whose final states start one of the three decoders above.

    With `copy`, a pointer on top of that decoder can also take each token from the source.
    """

    def __init__(
        self,
        vocab_size: int,
        end_id: int,
        start_id: NonNegativeInt = 0,
        variant: Literal["plain", "attention", "fused"] = "attention",
        width: int = 256,
        num_layers: int = 2,
        dropout: Probability = 0.0,
        init_scale: NonNegativeFloat = 0.1,
        bidirectional: bool = False,
        tie_embeddings: bool = False,
        tanh: bool = False,
        copy: bool = False,
        coverage: bool = False,
    ) -> None:
        super().__init__()
        require_positive(width=width, num_layers=num_layers)
        if bidirectional and width % 2:
            raise InputError(f"Two directions share the width: make it even, not {width}.")
        if tanh and variant != "attention":
            raise InputError(f"Only the attention variant has a tanh; the {variant} one has none.")
        if coverage and not copy:
            raise InputError("Coverage steers the attention of the pointer: add copy=true.")
        self.start_id, self.end_id = start_id, end_id

        self.source_embedding = nn.Embedding(vocab_size, width)
        self.target_embedding = nn.Embedding(vocab_size, width)
        self.dropout = nn.Dropout(dropout)
        per_direction = width // 2 if bidirectional else width
        self.encoder = stacked_lstm(width, per_direction, num_layers, dropout, bidirectional)
        self.keys = nn.Identity() if variant == "plain" else nn.Linear(width, width, bias=False)
        self.decoder: nn.Module
        match variant:
            case "plain":
                self.decoder = PlainDecoder(width, num_layers, dropout)
            case "attention":
                self.decoder = InputFeedingDecoder(width, num_layers, dropout, tanh)
            case "fused":
                self.decoder = FusedDecoder(width, num_layers, dropout)
            case _:
                raise InputError(f"variant is plain, attention or fused, not {variant!r}.")
        self.copy_pointer = Pointer(width, coverage) if copy else None
        self.head = nn.Linear(width, vocab_size)
        self._initialise(init_scale)

        self.embedding_scale = 1.0
        if tie_embeddings:
            # Small weights suit the head; scaling them up gives the LSTMs inputs of unit variance.
            nn.init.normal_(self.head.weight, std=width**-0.5)
            self.source_embedding.weight = self.target_embedding.weight = self.head.weight
            self.embedding_scale = width**0.5

    @torch.no_grad()
    def _initialise(self, scale: float) -> None:
        for name, parameter in self.named_parameters():
            if parameter.ndim > 1:
                parameter.uniform_(-scale, scale)
            elif "bias" in name:
                parameter.zero_()
            if "bias_ih" in name:
                parameter.chunk(4)[1].fill_(1.0)  # gates: input, forget, cell, output

    def forward(
        self, source: Tensor, source_mask: Tensor, previous: Tensor, target_mask: Tensor
    ) -> Tensor:
        """Teacher forcing: logits (N, vocabulary) for the N real positions of `target_mask`."""
        if self.copy_pointer is not None:
            return self.logits_and_coverage(source, source_mask, previous, target_mask)[0]
        memory = self.encode(source, source_mask)
        outputs, _ = self._decode(previous, memory, self._first_state(memory))
        return self.head(real_rows(outputs, target_mask))

    def logits_and_coverage(
        self, source: Tensor, source_mask: Tensor, previous: Tensor, target_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`forward` with the pointer, and the coverage loss (N,) of each position."""
        pointing, ids = self._point(source, source_mask, previous, target_mask)
        return pointing.log_probabilities(self.head(pointing.outputs), ids), pointing.overlap()

    def encode(self, source: Tensor, mask: Tensor) -> Memory:
        embedded = self._embed(self.source_embedding, source)
        # Packing wants the longest text first. Left to sort by itself, it would wait for a GPU.
        lengths, order = torch.tensor(on_host(mask).sum(axis=1)).sort(descending=True)
        there, back = (to_device(x, source.device) for x in (order, order.argsort()))
        packed = pack_padded_sequence(embedded.index_select(0, there), lengths, batch_first=True)
        packed, final = recurrent(self.encoder, packed)
        values, _ = pad_packed_sequence(packed, batch_first=True, total_length=source.size(1))
        values, final = values.index_select(0, back), [x.index_select(1, back) for x in final]
        # (layers * directions, B, H / directions) -> (B, layers, H)
        layers = self.encoder.num_layers
        hidden, cell = (x.transpose(0, 1).reshape(len(source), layers, -1) for x in final)
        return Memory(self.keys(values), values, mask, hidden, cell, source=source)

    def token_states(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        source, mask = to_grid(ids, lengths)
        return self.encode(source, mask).values, mask

    def init_state(self, memory: Memory, num_beams: int, max_length: int) -> Any:
        """A `State`. With a pointer, a pair of that and each beam's coverage (B, K, S)."""
        first = self._first_state(memory)
        state = State(*(x[:, None].expand(-1, num_beams, *x.shape[1:]) for x in first))
        return state if self.copy_pointer is None else (state, _no_coverage(memory, num_beams))

    def step(self, tokens: Tensor, memory: Memory, state: Any) -> tuple[Tensor, Any]:
        beams = tokens.shape[:2]
        state, coverage = (state, None) if self.copy_pointer is None else state
        flat = State(*(x.flatten(0, 1) for x in state))
        outputs, flat = self._decode(tokens.flatten(0, 1), memory, flat)
        state = State(*(x.unflatten(0, beams) for x in flat))
        if self.copy_pointer is None or memory.source is None:
            return self.head(outputs[:, -1]).unflatten(0, beams), state  # (B, K, vocabulary)

        steps = self.copy_pointer(outputs.unflatten(0, beams), memory.values, memory.mask, coverage)
        last = Pointing(*(x[:, :, -1] for x in steps))
        ids = memory.source[:, None].expand_as(last.attention)
        logits = last.log_probabilities(self.head(last.outputs), ids)
        return logits, (state, last.coverage + last.attention)

    def attention(self, source: Tensor, previous: Tensor) -> Tensor | None:
        """The weights (T, S) for one source (S,), under teacher forcing with `previous` (T,).

        With a pointer, they are the share of each target token's probability that was copied from
        each position, so the row of a token that was generated stays empty.
        """
        if self.copy_pointer is not None:
            return self._copied(source[None], previous[None])
        trace: list[Tensor] = []
        memory = self.encode(source[None], torch.ones_like(source[None], dtype=torch.bool))
        self._decode(previous[None], memory._replace(trace=trace), self._first_state(memory))
        return torch.cat(trace, dim=1)[0] if trace else None

    def _point(
        self, source: Tensor, source_mask: Tensor, previous: Tensor, target_mask: Tensor
    ) -> tuple[Pointing, Tensor]:
        """Teacher forcing, for the N real positions. With each one's source ids (N, S)."""
        if self.copy_pointer is None:
            raise InputError("The coverage loss is that of the pointer: add model.copy=true.")
        memory = self.encode(source, source_mask)
        outputs, _ = self._decode(previous, memory, self._first_state(memory))
        steps = self.copy_pointer(
            outputs[:, None], memory.values, source_mask, _no_coverage(memory, 1)
        )
        ids = real_rows(source[:, None].expand(-1, previous.size(1), -1), target_mask)
        return Pointing(*(real_rows(x[:, 0], target_mask) for x in steps)), ids

    def _copied(self, source: Tensor, previous: Tensor) -> Tensor:
        masks = [torch.ones_like(x, dtype=torch.bool) for x in (source, previous)]
        pointing, ids = self._point(source, masks[0], previous, masks[1])
        target = F.pad(previous[0, 1:], (0, 1), value=self.end_id)[:, None]
        total = pointing.log_probabilities(self.head(pointing.outputs), ids).gather(1, target).exp()
        return (1 - pointing.generates) * pointing.attention * (ids == target) / total

    def _first_state(self, memory: Memory) -> State:
        return State(memory.hidden, memory.cell, torch.zeros_like(memory.hidden[:, 0]))

    def _decode(self, tokens: Tensor, memory: Memory, state: State) -> tuple[Tensor, State]:
        return self.decoder(self._embed(self.target_embedding, tokens), memory, state)

    def _embed(self, table: nn.Embedding, ids: Tensor) -> Tensor:
        return self.dropout(table(ids) * self.embedding_scale)


def _no_coverage(memory: Memory, num_beams: int) -> Tensor:
    return torch.zeros_like(memory.mask, dtype=torch.float32)[:, None].expand(-1, num_beams, -1)
