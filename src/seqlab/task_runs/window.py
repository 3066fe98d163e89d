"""The default `max_source_length` of a hub's causal model, whose own limit may be 131,072."""

import logging
from dataclasses import replace

from seqlab.interop.defaults import is_causal
from seqlab.weights.checkpoint import Checkpoint

log = logging.getLogger(__name__)

# Worked out for 8 billion weights in bfloat16 and a vocabulary of 128,000, on a GPU of 24 GB.
TO_TRAIN, TO_SCORE = 2048, 8192


def with_window(source: Checkpoint, most: int, is_named: bool = False) -> Checkpoint:
    """The value goes into the run's config, so its checkpoints keep it."""
    config, published = source.blueprint.config, source.blueprint.hub_files.get("config.json", {})
    limit = (published.get("text_config") or published).get("max_position_embeddings") or 0
    if is_named or config["max_source_length"] or limit <= most or not is_causal(published):
        return source
    log.info("max_source_length=%d, to fit in memory. The model takes up to %d.", most, limit)
    config = config | {"max_source_length": most}
    return replace(source, blueprint=replace(source.blueprint, config=config))
