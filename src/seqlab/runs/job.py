"""What a job knows of how it was started, besides its config."""

import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from seqlab.settings.compare import override_key


def new_id() -> str:
    return secrets.token_hex(6)


@dataclass(frozen=True)
class Scoring:
    """For a run of seqlab-try: the figure that judges it, and the code that has to compute that."""

    metric: str
    direction: str
    expected: dict[str, str | None]  # by name, a digest. It is empty for the first incumbent.


@dataclass(frozen=True)
class Job:
    command: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)  # in a sweep, this job's own
    choices: list[str] = field(default_factory=list)  # of config groups, as in "data=imdb"
    links: dict[str, str] = field(default_factory=dict)  # settings that follow another
    follow_seed: list[str] = field(default_factory=list)  # settings that are made from ${seed}
    config_folders: list[Path] = field(default_factory=list)
    sweep: Path | None = None
    launch: str = field(default_factory=new_id)  # the same for all jobs and ranks of a sweep
    name: str = ""  # within the launch: that of the folder which Hydra has chosen for it
    on_claim: Callable[[Path], None] | None = None  # gets the job's folder, once it may write there
    project: str | None = None  # the package of the thin project that it runs in
    log: Path | None = None  # in a study: the file that gets what the job prints
    keeps_weights: bool = True  # a study's trial does not, once it has finished
    scoring: Scoring | None = None
    earlier_keys: list[str] = field(default_factory=list)  # that a rerun's original command named

    @property
    def typed(self) -> list[str]:
        """The settings and groups that the command line names."""
        return [*self.earlier_keys, *map(override_key, self.overrides)]

    @property
    def is_first_rank(self) -> bool:
        """Known before Lightning has connected the ranks."""
        names = ["LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "SLURM_PROCID", "JSM_NAMESPACE_RANK"]
        if "RANK" in os.environ:  # torchrun's first rank may be in any of SLURM's tasks
            names = ["RANK", "LOCAL_RANK"]
        return not any(int(os.environ.get(name) or 0) for name in names)
