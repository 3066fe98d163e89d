"""The one way in which a command's settings are laid over those that a checkpoint stores."""

from seqlab.settings.compare import Config

UNSET = "???"  # stands for "as in the checkpoint"


def merge(stored: Config, given: Config, whole: bool = False) -> Config:
    """`given`, with the stored value in place of each `UNSET`, and of each key that it lacks.

    A section that names a class is `whole`: it lacks a key because that class does not take it.
    """
    whole = whole or "_target_" in given
    merged = {} if whole else dict(stored)
    for key, value in given.items():
        if isinstance(value, dict):
            old = stored.get(key)
            inner = merge(old if isinstance(old, dict) else {}, value, whole)
            # A section whose keys are all unset, and that was not stored, is left out.
            merged |= {key: inner} if inner or not value else {}
        elif value != UNSET:
            merged[key] = value
        elif key in stored:
            merged[key] = stored[key]
    return merged


def left_open(section: Config, *keys: str) -> Config:
    """`section` with these keys `UNSET`, so that `merge` takes them from the checkpoint."""
    return section | dict.fromkeys(keys, UNSET)
