"""Load a checkpoint from elsewhere into a project's own copies of its classes."""

import logging
from dataclasses import replace

from seqlab.settings.copies import with_copies
from seqlab.weights.checkpoint import Checkpoint

log = logging.getLogger(__name__)


def in_project(checkpoint: Checkpoint, project: str | None) -> Checkpoint:
    """The project's own runs keep their classes, since one may have named ours as its baseline."""
    old = checkpoint.blueprint
    if project is None or old.run.get("project") == project:
        return checkpoint
    config, architecture = (with_copies(x, project) for x in (old.config, old.architecture))
    if architecture != old.architecture:
        log.info("The weights are loaded into %s.", architecture["_target_"])
    return replace(checkpoint, blueprint=replace(old, config=config, architecture=architecture))
