"""Load a checkpoint from elsewhere into a project's own copies of its classes."""

import logging
from dataclasses import replace

from seqlab.settings.copies import with_copies
from seqlab.weights.checkpoint import Checkpoint

log = logging.getLogger(__name__)


def in_project(checkpoint: Checkpoint, project: str | None) -> Checkpoint:
    """`checkpoint`, naming the project's copies in place of our classes.

    One that the project itself trained is left alone: it may have used our class as a baseline.
    """
    old = checkpoint.blueprint
    if project is None or old.run.get("project") == project:
        return checkpoint
    config, architecture = (with_copies(x, project) for x in (old.config, old.architecture))
    if architecture != old.architecture:
        log.info("The weights are loaded into %s.", architecture["_target_"])
    return replace(checkpoint, blueprint=replace(old, config=config, architecture=architecture))
