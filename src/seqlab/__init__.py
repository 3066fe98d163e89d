"""Train, score and use NLP models with PyTorch Lightning and Hydra."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqlab.api import compose, load, train

__all__ = ["compose", "load", "train"]


def __getattr__(name: str) -> Any:
    """On first use, so that `--help` does not wait for torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from seqlab import api

    return getattr(api, name)
