"""LoRA (Hu et al., 2022), through peft: a frozen matrix W acts as W + (alpha / r) B A."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import Linear, LoraLayer
from torch import Tensor, nn

from seqlab.errors import InputError
from seqlab.ranges import PositiveFloat, PositiveInt, Probability

Weights = Mapping[str, Tensor]


class AdaptedLinear(Linear):
    """peft's `weight` is the frozen matrix, so code that reads it would leave the adapter out.

    nn.MultiheadAttention reads `out_proj.weight`, and nn.TransformerEncoderLayer reads all its
    weights in evaluation. The adapter's dropout acts only when the layer is called.
    """

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """The product with B is scaled and added in one step, which spares two passes."""
        if self.disable_adapters or self.merged:
            return super().forward(x, *args, **kwargs)
        b: Any = self.lora_B["default"].weight
        rows = x.reshape(-1, x.size(-1))
        narrow = self.lora_A["default"](self.lora_dropout["default"](rows))
        both = torch.addmm(self.base_layer(rows), narrow, b.T, alpha=self.scaling["default"])
        return both.view(*x.shape[:-1], both.size(-1))

    @property
    def weight(self) -> Tensor:
        a, b = (x["default"].get_parameter("weight") for x in (self.lora_A, self.lora_B))
        frozen, change = self.get_base_layer().weight, b @ a * self.scaling["default"]
        return frozen + (change.T if self.fan_in_fan_out else change).to(frozen.dtype)


@dataclass(frozen=True)
class Lora:
    r: PositiveInt = 8
    alpha: PositiveFloat = 16.0
    dropout: Probability = 0.0
    target_modules: str | list[str] | None = None  # the ends of layers' names; by default, all

    def insert(self, model: nn.Module, fresh: Collection[str] | None) -> None:
        """In place. A label head and the `fresh` weights, which the base lacks, are trained whole.

        The frozen weights leave the `state_dict`, unless `fresh` is None, for a model with no base.
        """
        whole = {*map(model.get_parameter, self.trained_whole(model, fresh))}
        inject_adapter_in_model(self._config(model, self._targets(model, whole)), model)
        for layer in model.modules():
            if type(layer) is Linear:
                layer.__class__ = AdaptedLinear
        for name, parameter in model.named_parameters():
            if ".lora_" in name and parameter.dtype == torch.bfloat16:  # peft follows the base
                parameter.data = parameter.data.float()
        for parameter in whole:
            parameter.requires_grad_(True)
        if fresh is not None:
            every = model.named_parameters(remove_duplicate=False)
            frozen = {name: x for name, x in every if not x.requires_grad}.keys()
            model.register_state_dict_post_hook(partial(_leave_out, [*frozen]))
            model.register_load_state_dict_pre_hook(partial(_fill_in, [*frozen]))

    def trained_whole(self, model: nn.Module, fresh: Collection[str] | None) -> set[str]:
        head, names = tuple(getattr(model, "label_head", ())), dict(model.named_parameters())
        return {name for name in names if name in (fresh or ()) or name.startswith(head)}

    def split(self, weights: Weights) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """The model's weights, under the names that they have without the adapter, and its own."""
        own = {name: x for name, x in weights.items() if ".lora_" in name}
        return {x.replace(".base_layer.", "."): weights[x] for x in weights if x not in own}, own

    @torch.no_grad()
    def changes(self, model: nn.Module) -> Iterator[tuple[str, Tensor]]:
        """What the adapter adds to each matrix. Together they are as large as the model."""
        layers: Any = ((name, x) for name, x in model.named_modules() if isinstance(x, LoraLayer))
        for name, layer in layers:
            yield f"{name}.weight", layer.get_delta_weight("default")

    def exported(
        self, model: nn.Module, weights: Weights, convert: Callable[[Weights], Weights]
    ) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """peft's config and tensors. `convert` turns the merged `weights` into transformers'.

        It may divide a matrix, as T5's qkv, so the changes are converted and then factorised again.
        """
        zeros = {name: torch.zeros_like(x) for name, x in weights.items()}
        trained = [x for x, y in model.named_parameters() if y.requires_grad and x in weights]
        marks, theirs = convert(zeros | {x: zeros[x] + 1 for x in trained}), convert(weights)
        tensors = {name: theirs[name] for name, mark in marks.items() if mark.any()}
        whole = sorted({name.rpartition(".")[0] for name in tensors})
        changes = convert(zeros | dict(self.changes(model)))
        targets = [name.removesuffix(".weight") for name, x in changes.items() if x.any()]
        config = self._config(model, targets, modules_to_save=whole or None, inference_mode=True)
        for name in targets:
            change = changes[f"{name}.weight"] * self.r / self.alpha
            u, sizes, v = torch.svd_lowrank(change.T if config.fan_in_fan_out else change, self.r)
            spare = self.r - len(sizes)  # if the matrix is narrower than r
            a, b = (nn.functional.pad(x, (0, spare)) for x in (v, u * sizes))
            tensors |= {f"{name}.lora_A.weight": a.T, f"{name}.lora_B.weight": b}
        named = {f"base_model.model.{name}": x.contiguous() for name, x in tensors.items()}
        return config.to_dict() | {"target_modules": targets}, named

    def _config(self, model: nn.Module, targets: list[str], **options: Any) -> Any:
        options |= {"lora_alpha": self.alpha, "lora_dropout": self.dropout}
        options["fan_in_fan_out"] = any(map(_is_transposed, model.modules()))
        return LoraConfig(r=self.r, target_modules=targets, **options)

    def _targets(self, model: nn.Module, whole: set[Any]) -> list[str]:
        """Never the output layer over the vocabulary: it may be tied, or read by a fused loss."""
        unread = tuple(getattr(model, "unread_parts", ()))
        modules = [(name, x) for name, x in model.named_modules() if not name.startswith(unread)]
        tables = (x for _, x in modules if isinstance(x, nn.Embedding))
        vocabulary = next((table.num_embeddings for table in tables), None)
        # A layer within a block is no output layer, even if it is as wide as the vocabulary.
        stacks = (x for x in model.modules() if isinstance(x, nn.ModuleList))
        inner = {x for stack in stacks for x in stack.modules()}
        layers = [
            name
            for name, x in modules
            if _is_transposed(x) or isinstance(x, nn.Linear)
            if x.weight not in whole and (x in inner or getattr(x, "out_features", 0) != vocabulary)
        ]
        wanted: Sequence[str] = self.target_modules or layers or ["a linear layer"]
        wanted = [wanted] if isinstance(wanted, str) else wanted
        found = {x: [name for name in layers if f".{name}".endswith(f".{x}")] for x in wanted}
        if missing := [x for x in wanted if not found[x]]:
            known = ", ".join(dict.fromkeys(name.rpartition(".")[2] for name in layers))
            raise InputError(
                f"adapter.target_modules asks for {missing[0]}, and the layers that can take an "
                f"adapter are: {known or 'none'}."
            )
        return [name for names in found.values() for name in names]


def _is_transposed(layer: nn.Module) -> bool:
    return type(layer).__name__ == "Conv1D"  # GPT-2's linear layer


def _leave_out(names: list[str], model: nn.Module, state: Any, prefix: str, *_: Any) -> None:
    for name in names:
        del state[prefix + name]


def _fill_in(names: list[str], model: nn.Module, state: Any, prefix: str, *_: Any) -> None:
    for name in names:
        state[prefix + name] = model.get_parameter(name)
