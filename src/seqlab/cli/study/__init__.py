"""seqlab-study: the command, the checks before its first job, and the sweeps that it runs."""

from seqlab.cli.study.command import main

__all__ = ["main"]
