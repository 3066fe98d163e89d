"""Any classifier, encoder or encoder-decoder of transformers, with the methods that tasks call.

A model is built from its config alone, so that a checkpoint needs no network; `init_from=` brings
weights. B is the number of texts, K of beams, S the source length and H the width.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import Any, Self, cast

import torch
import transformers
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from seqlab.errors import InputError, brief
from seqlab.nn.host import real_rows
from seqlab.nn.linear import TunedLinear
from seqlab.nn.mixed import fused_attention, lacks_grouped_attention, without_cudnn_attention
from seqlab.nn.recompute import blocks_of, recompute
from seqlab.nn.sequences import segments_of, to_grid


class Adapter(nn.Module):
    """Wraps the transformers model `inner`, and runs it only in precisions that suit it."""

    inner: Any

    @property
    def unread_parts(self) -> tuple[str, ...]:
        """The names of the modules that no text reaches, such as Gemma 3's vision tower."""
        body = self.inner.base_model
        if not hasattr(body, "language_model"):
            return ()
        others = [x for name, x in body.named_children() if name != "language_model"]
        return tuple(f"{name}." for name, x in self.named_modules() if x in others)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with attention_kernels(self.inner):
            return super().__call__(*args, **kwargs)

    def shard_units(self) -> list[nn.Module]:
        unread = tuple(self.unread_parts)
        read = {x for name, x in self.named_modules() if not name.startswith(unread)}
        return [block for block in blocks_of(self.inner) if block in read]

    def recompute_blocks(self) -> None:
        _recompute_blocks(self.inner)

    def hold_in_bfloat16(self, weights: Mapping[str, Tensor]) -> None:
        """Take those of these `weights` that autocast would round anyway, without a copy.

        An embedding is taken only if it is stored in bfloat16. Its output is cast to float32.
        """
        kept = self.inner._keep_in_fp32_modules_strict or ()
        tables = {x.weight: x for x in self.modules() if isinstance(x, nn.Embedding)}
        for name, layer in self.named_modules():
            stored = weights.get(f"{name}.weight")
            if stored is None or any(f".{part}." in f".{name}." for part in kept):
                continue
            is_table = isinstance(layer, nn.Embedding | TunedLinear) and layer.weight in tables
            if is_table and stored.dtype != torch.bfloat16:
                continue
            if (is_table or isinstance(layer, TunedLinear)) and stored.shape == layer.weight.shape:
                layer.weight.data = stored.to(torch.bfloat16)
                if isinstance(layer, nn.Embedding):
                    layer.register_forward_hook(_in_float32_under_autocast)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Called by `to` and `half`. Layers that would overflow in float16 stay in float32.

        So do rotary frequencies, whose rounding error grows with the position.
        """
        always = set(self.inner._keep_in_fp32_modules_strict or ())
        names = {torch.bfloat16: always}
        names[torch.float16] = always | set(self.inner._keep_in_fp32_modules or ())
        paths = {id(x): f".{name}." for name, x in self.inner.state_dict(keep_vars=True).items()}
        rotary = {id(x) for name, x in self.inner.named_buffers() if name.endswith("inv_freq")}

        def convert(tensor: Tensor) -> Tensor:
            new, path = fn(tensor), paths.get(id(tensor), "")
            stays = any(f".{name}." in path for name in names.get(new.dtype, ()))
            is_rotary = id(tensor) in rotary and new.dtype in names
            return tensor.to(new.device) if stays or is_rotary else new

        return super()._apply(convert, recurse)


def _recompute_blocks(model: Any) -> None:
    """Not transformers' own checkpointing, which a loss without dropout would switch off."""
    for config in model.config, model.config.get_text_config():
        config.use_cache = False  # or the second run would add to the cache again
    recompute(blocks_of(model), partial(attention_kernels, model))


def _in_float32_under_autocast(layer: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    return output.float() if torch.is_autocast_enabled(output.device.type) else output


@contextmanager
def attention_kernels(model: Any) -> Iterator[None]:
    """Around each call of a transformers model."""
    weight, config = next(model.parameters()), model.config.get_text_config()
    heads = getattr(config, "num_key_value_heads", None)
    is_grouped = heads not in (None, getattr(config, "num_attention_heads", None))
    needs_ours = torch.is_autocast_enabled("cpu") or (
        is_grouped and lacks_grouped_attention(weight)
    )
    # transformers' own checkpointing would run a block again without ours.
    is_on = needs_ours and not model.is_gradient_checkpointing
    with without_cudnn_attention(weight), _OurAttention() if is_on else nullcontext():
        yield


class _OurAttention(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_attention = func is nn.functional.scaled_dot_product_attention
        return (fused_attention if is_attention else func)(*args, **kwargs or {})


class HfClassifier(Adapter):
    auto: Any = transformers.AutoModelForSequenceClassification
    separator_id: int | None = None  # set when it reads pairs

    def __init__(
        self,
        config: dict[str, Any],
        vocab_size: int,
        num_classes: int,
        config_overrides: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        sizes = {"vocab_size": vocab_size, "num_labels": num_classes}
        self.inner = build(self.auto, config | sizes, config_overrides)
        self.max_positions = max_positions_of(self.inner)
        body = self.inner.base_model_prefix
        self.label_head = tuple(f"inner.{x}." for x, _ in self.inner.named_children() if x != body)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return self.inner(**encoder_inputs(self.inner, ids, lengths, self.separator_id)).logits

    def token_states(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return token_states_of(self.inner, ids, lengths, self.separator_id)


class HfEncoder(Adapter):
    """An encoder without a head. A subclass adds layers, and a `forward` that calls `encode`."""

    auto = transformers.AutoModel
    separator_id: int | None = None  # set when it reads pairs

    def __init__(
        self,
        config: dict[str, Any],
        vocab_size: int,
        config_overrides: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.inner = self.body_of(
            build(self.auto, config | {"vocab_size": vocab_size}, config_overrides)
        )
        self.width: int = self.inner.config.hidden_size
        self.max_positions = max_positions_of(self.inner)

    @staticmethod
    def body_of(model: Any) -> Any:
        """Without a decoder or a pooler: DDP refuses parameters that get no gradient."""
        body = model.get_encoder() if model.config.is_encoder_decoder else model
        if getattr(body, "pooler", None) is not None:
            body.pooler = None
        return body

    @property
    def label_head(self) -> tuple[str, ...]:
        return tuple(name for name in self.state_dict() if not name.startswith("inner."))

    def encode(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The last layer's states (B, S, H), and a mask (B, S) that is 0 on padding."""
        inputs = encoder_inputs(self.inner, ids, lengths, self.separator_id)
        with attention_kernels(self.inner):
            return self.inner(**inputs).last_hidden_state, inputs["attention_mask"]

    token_states = encode


@dataclass
class Past:
    """transformers' cache, whose rows are the B * K beams."""

    num_beams: int
    cache: Any = None

    def keep_texts(self, rows: Tensor) -> Self:
        beams = torch.arange(self.num_beams, device=rows.device)
        self.cache.reorder_cache((rows[:, None] * self.num_beams + beams).flatten())
        return self

    def follow_beams(self, parents: Tensor) -> Self:
        texts = torch.arange(len(parents), device=parents.device)
        # The beams of a text have the same keys and values for its source: those can stay.
        rows = (texts[:, None] * self.num_beams + parents).flatten()
        self.cache.self_attention_cache.reorder_cache(rows)
        return self


class HfSeq2Seq(Adapter):
    auto = transformers.AutoModelForSeq2SeqLM

    def __init__(
        self,
        config: dict[str, Any],
        vocab_size: int,
        end_id: int,
        start_id: int = 0,
        untied: Sequence[str] = (),  # weights that are not shared, though the config ties them
        config_overrides: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        ids = {"vocab_size": vocab_size, "eos_token_id": end_id, "decoder_start_token_id": start_id}
        self.inner = untie(build(self.auto, config | ids, config_overrides), untied)
        self.start_id, self.end_id = start_id, end_id
        self.max_positions = max_positions_of(self.inner)

    def forward(
        self, source: Tensor, source_mask: Tensor, previous: Tensor, target_mask: Tensor
    ) -> Tensor:
        """Teacher forcing: logits (N, vocabulary) for the N real positions of `target_mask`."""
        target = {"decoder_input_ids": previous, "decoder_attention_mask": target_mask.long()}
        output = self.inner(**_inputs(self.inner, source, source_mask), **target, use_cache=False)
        return real_rows(output.logits, target_mask)

    def encode(self, source: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        inputs = _inputs(self.inner, source, mask)
        with attention_kernels(self.inner):
            return self.inner.get_encoder()(**inputs)[0], inputs["attention_mask"]  # (B, S, H)

    def token_states(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return token_states_of(self.inner, ids, lengths)

    def init_state(self, memory: Any, num_beams: int, max_length: int) -> Past:
        if self.max_positions and max_length > self.max_positions + 1:
            raise InputError(
                f"The model has {self.max_positions} positions: lower search.max_length to that."
            )
        return Past(num_beams)

    def step(
        self, tokens: Tensor, memory: tuple[Tensor, Tensor], state: Past
    ) -> tuple[Tensor, Past]:
        states, mask = (x.repeat_interleave(state.num_beams, dim=0) for x in memory)
        logits, cache = with_cache(
            self.inner,
            state.cache,
            encoder_outputs=transformers.modeling_outputs.BaseModelOutput(states),
            attention_mask=mask,
            decoder_input_ids=tokens.flatten(0, 1),
        )
        return logits.unflatten(0, tokens.shape[:2]), Past(state.num_beams, cache)


def with_cache(model: Any, cache: Any, **inputs: Any) -> tuple[Tensor, Any]:
    """The logits after the last token, and the cache with the new tokens."""
    name = "cache" if "cache" in signature(model.forward).parameters else "past_key_values"
    with attention_kernels(model):
        output = model(**inputs, **{name: cache}, use_cache=True)
    return output.logits[:, -1], getattr(output, name)


def build(auto: Any, config: dict[str, Any], overrides: dict[str, Any] | None) -> Any:
    kind = str(config.get("model_type"))
    if kind not in transformers.CONFIG_MAPPING:
        raise InputError(f"transformers has no model_type {kind!r}: fix model.config.model_type.")
    try:
        given = transformers.CONFIG_MAPPING[kind].from_dict(config | (overrides or {}))
        model = auto.from_config(given, dtype=torch.float32, trust_remote_code=False).train()
    except Exception as error:  # the checks of a config share no base class
        raise InputError(f"transformers cannot build this {kind}: {brief(error)}.") from error
    if hasattr(body := model.base_model, "language_model"):  # DDP refuses what gets no gradient
        body.requires_grad_(False).language_model.requires_grad_(True)
    if model.is_gradient_checkpointing:  # as its config has asked
        model.gradient_checkpointing_disable()
        _recompute_blocks(model)
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = TunedLinear
    # Set after building: nn.Embedding gives no gradient to the row of its padding_idx.
    if auto is not transformers.AutoModelForCausalLM:
        for own in model.config, model.config.get_text_config():
            own.pad_token_id = _padding_id(model.config)
    return model


def _padding_id(config: Any) -> int:
    """Most language models have no token for it, and take their first end token."""
    for name in "pad_token_id", "eos_token_id":
        for own in config, config.get_text_config():
            if (found := getattr(own, name, None)) not in (None, []):
                return int(found[0] if isinstance(found, list) else cast(int, found))
    return 0


def untie(model: Any, names: Sequence[str]) -> Any:
    for name in names:
        module, _, key = name.rpartition(".")
        setattr(model.get_submodule(module), key, deepcopy(model.get_parameter(name)))
    return model


def token_states_of(
    model: Any, ids: Tensor, lengths: Tensor, separator_id: int | None = None
) -> tuple[Tensor, Tensor]:
    body = model.base_model.get_encoder() if model.config.is_encoder_decoder else model.base_model
    inputs = encoder_inputs(model, ids, lengths, separator_id)
    with attention_kernels(model):
        return body(**inputs)[0], inputs["attention_mask"]


def encoder_inputs(
    model: Any, ids: Tensor, lengths: Tensor, separator_id: int | None
) -> dict[str, Tensor]:
    inputs = _inputs(model, *to_grid(ids, lengths))
    if getattr(model.config, "type_vocab_size", 0) > 1:
        inputs["token_type_ids"] = segments_of(inputs["input_ids"], separator_id)
    return inputs


def _inputs(model: Any, ids: Tensor, mask: Tensor) -> dict[str, Tensor]:
    """Some models find the padding by its id. A text with no tokens at all gets one to read."""
    if not mask.size(1):
        ids, mask = ids.new_zeros(len(ids), 1), mask.new_zeros(len(ids), 1)
    visible = mask.long()
    visible[:, 0] = 1
    return {
        "input_ids": ids.masked_fill(~mask, _padding_id(model.config)),
        "attention_mask": visible,
    }


def max_positions_of(model: Any) -> int | None:
    config = getattr(model.config, "text_config", None) or model.config
    total = getattr(config, "max_position_embeddings", None) or 0
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if (
        padding := getattr(table, "padding_idx", None)
    ) is not None:  # positions count from there on
        total -= padding + 1
    return total if total > 0 else None
