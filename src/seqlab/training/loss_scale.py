"""Loss scaling for `16-mixed`, which keeps small gradients from rounding to zero in float16."""

from collections.abc import Callable
from typing import Annotated, Any

import torch
from annotated_types import Gt, Le
from lightning.pytorch.plugins import MixedPrecision
from torch.amp import GradScaler

from seqlab.ranges import PositiveInt

Scale = Annotated[float, Gt(0), Le(torch.finfo(torch.float32).max)]


class DynamicScale(GradScaler):
    """Starts at `value`, halves on an overflow, and doubles after `window` clean steps."""

    def __init__(self, device: str, value: Scale = 65536.0, window: PositiveInt = 2000) -> None:
        super().__init__(device, float(value), growth_interval=window)
        self.value = float(value)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"value": self.value}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """The scale carries on, unless the config has a new `value`; the window is the config's."""
        if state_dict.get("value") != self.value:
            return
        window = self.get_growth_interval()
        clean_steps = min(state_dict["_growth_tracker"], window - 1)
        own = {"growth_interval": window, "_growth_tracker": clean_steps}
        super().load_state_dict(state_dict | own)


class FixedScale(GradScaler):
    def __init__(self, device: str, value: Scale = 1024.0) -> None:
        super().__init__(device, float(value))
        self.value = float(value)

    def update(self, new_scale: Any = None) -> None:
        super().update(self.value)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """The config's value holds, so a resumed run can lower it."""


def fp16_plugin(accelerator: str, scale: Callable[..., GradScaler]) -> MixedPrecision:
    """Real fp16 on every device; on a CPU, Lightning would turn `16-mixed` into bf16."""
    found = None if accelerator == "cpu" else torch.accelerator.current_accelerator(True)
    device = "cpu" if found is None else found.type
    return MixedPrecision("16-mixed", device, scale(device))
