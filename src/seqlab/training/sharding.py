"""FSDP2: each rank keeps a slice of the weights, their gradients and the optimizer's moments.

Checkpoints are gathered into the same single file as ever, so any number of devices can load them.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from lightning.pytorch.strategies import ModelParallelStrategy, Strategy
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor, nn
from torch.distributed.fsdp import FSDPModule, fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor
from torch.optim import Optimizer

from seqlab.training import lightning_internals as internals
from seqlab.training.ranks import whole


class Sharded(ModelParallelStrategy):
    """For a model whose `shard_units()` lists the parts to gather, in the order of their use."""

    restore_checkpoint_after_setup = False
    lightning_restore_optimizer = True
    load_checkpoint = Strategy.load_checkpoint
    save_checkpoint = Strategy.save_checkpoint

    def __init__(self) -> None:
        super().__init__(tensor_parallel_size=1, save_distributed_checkpoint=False)

    def setup_environment(self) -> None:
        internals.shard_over_all_ranks(self)
        super().setup_environment()

    def shard(self, model: Any) -> None:
        if isinstance(model, FSDPModule):
            return
        units = [*model.shard_units(), model]
        for number, unit in enumerate(units):  # one at a time: the whole may not fit on a device
            for tensor in unit.to(self.root_device).state_dict().values():
                if not isinstance(tensor, DTensor):  # each rank may have drawn its own seed
                    torch.distributed.broadcast(tensor, src=0)
            fully_shard(unit, mesh=self.device_mesh["data_parallel"])
            # By default this follows all forward calls, and in scoring those differ by rank.
            unit.set_modules_to_backward_prefetch([units[max(number - 1, 0)]])

    # Ranks search for different numbers of steps, so scoring must need no gathering on the way.
    def validation_step(self, *args: Any, **kwargs: Any) -> Any:
        self._gather_all()
        return super().validation_step(*args, **kwargs)

    def test_step(self, *args: Any, **kwargs: Any) -> Any:
        self._gather_all()
        return super().test_step(*args, **kwargs)

    def on_validation_end(self) -> None:
        self._shard_all()

    def on_test_end(self) -> None:
        self._shard_all()

    def _shard_all(self) -> None:
        for number, unit in enumerate(self._units()):
            unit.set_reshard_after_forward(number > 0, recurse=False)  # backward starts at the root
            unit.reshard()

    def _gather_all(self) -> None:
        for unit in self._units():
            unit.set_reshard_after_forward(False, recurse=False)
            unit.unshard()

    def _units(self) -> Iterator[FSDPModule]:
        return (x for x in self._task.modules() if isinstance(x, FSDPModule))

    @property
    def _task(self) -> nn.Module:
        assert self.lightning_module is not None
        return self.lightning_module

    def lightning_module_state_dict(self) -> dict[str, Any]:
        state = self._task.state_dict(keep_vars=True)
        once = {id(x): x for x in state.values()}  # tied weights stay one tensor
        gathered = {key: whole(x.detach()).cpu() for key, x in once.items()}
        return {name: gathered[id(x)] for name, x in state.items()}

    def load_model_state_dict(self, checkpoint: Mapping[str, Any], strict: bool = True) -> None:
        own = self._task.state_dict()
        sliced = {name: _like(own[name], x) for name, x in checkpoint["state_dict"].items()}
        self._task.load_state_dict(sliced, strict=strict)

    def optimizer_state(self, optimizer: Optimizer) -> dict[str, Any]:
        def on_the_first_rank(tensor: Tensor) -> Tensor | None:
            gathered = whole(tensor)
            return gathered.cpu() if self.is_global_zero else None

        state: dict[str, Any] = apply_to_collection(
            optimizer.state_dict(), DTensor, on_the_first_rank
        )
        return state

    def load_optimizer_state_dict(self, checkpoint: Mapping[str, Any]) -> None:
        for optimizer, stored in zip(self.optimizers, checkpoint["optimizer_states"], strict=True):
            parameters = [p for group in optimizer.param_groups for p in group["params"]]
            for number, state in stored["state"].items():
                for name, x in state.items():
                    if isinstance(x, Tensor) and x.shape == parameters[number].shape:
                        state[name] = _like(parameters[number], x)
            optimizer.load_state_dict(stored)


def _like(own: Tensor, full: Tensor) -> Tensor:
    if not isinstance(own, DTensor):
        return full
    return distribute_tensor(full, own.device_mesh, own.placements, src_data_rank=None)
