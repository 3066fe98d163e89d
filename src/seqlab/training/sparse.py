"""Settle, before training starts, what sparse embedding gradients cannot do."""

import logging

from torch import distributed, nn, optim

from seqlab.errors import InputError
from seqlab.training.decay import DecoupledDecay

log = logging.getLogger(__name__)


def densify_for_nccl(model: nn.Module) -> None:
    """Only gloo can sum sparse gradients over ranks. Dense ones give the same steps."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return
    for name, table in model.named_modules():
        is_sparse = isinstance(table, nn.Embedding | nn.EmbeddingBag) and table.sparse
        if is_sparse and distributed.get_backend() != "gloo":
            log.info("%s gets dense gradients, since GPUs cannot exchange sparse ones.", name)
            table.sparse = False


def check_sparse_gradients(model: nn.Module, optimizer: optim.Optimizer, clipping: bool) -> None:
    tables = [m for m in model.modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag)]
    sparse = {id(table.weight) for table in tables if table.sparse and table.weight.requires_grad}
    inner = optimizer.inner if isinstance(optimizer, DecoupledDecay) else optimizer
    all_sparse = all(id(parameter) in sparse for parameter in model.parameters())

    if isinstance(inner, optim.SparseAdam):
        if not all_sparse:
            raise InputError(
                "SparseAdam cannot train this model's dense layers, and on several GPUs all are: "
                "use optimizer=adagrad or optimizer=sgd."
            )
    elif sparse and (not isinstance(inner, optim.SGD | optim.Adagrad) or inner.defaults["fused"]):
        name = type(inner).__name__ + (" with fused=true" if inner.defaults.get("fused") else "")
        raise InputError(
            f"{name} cannot take sparse gradients: "
            "use optimizer=adagrad or optimizer=sgd, or set model.sparse=false."
        )
    if sparse and clipping:
        raise InputError(
            "Sparse gradients cannot be clipped: "
            "set trainer.gradient_clip_val=null, or model.sparse=false."
        )
