"""Embed queries and passages so that a query is nearest to its own (Karpukhin et al., 2020)."""

from seqlab.tasks.retrieval.task import Retrieval

__all__ = ["Retrieval"]
