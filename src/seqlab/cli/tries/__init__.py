"""seqlab-try: the command, the runs of one try, and the final test."""

from seqlab.cli.tries.command import main

__all__ = ["main"]
