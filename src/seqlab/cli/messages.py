"""Tell the user of bad input: an error in one short message, and a setting that nothing reads."""

import difflib
import logging
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import yaml
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from seqlab.cli.composing.config_folders import CONFIGS
from seqlab.errors import InputError, brief
from seqlab.settings.compare import flatten
from seqlab.settings.rules import ALSO_READ

log = logging.getLogger(__name__)

# By its text, since the CPU raises a plain RuntimeError, and another rank's error is a traceback.
OUT_OF_MEMORY = re.compile(r"(CUDA|CUDA error:|backend) out of memory|can't allocate memory")


def explain(error: Exception) -> str | None:
    """None for an error that is likely a bug, whose traceback is worth reading."""
    first_line = brief(error)
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return f"There is no {group}={name}: choose one of {', '.join(error.options)}."
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read the override {error.override!r}: write key=value, and quote a value "
            "with special characters, as in \"key='a, b'\"."
        )
    if isinstance(error, HydraException) and first_line.startswith("Ambiguous value"):
        return f"{first_line}: add -m to sweep over the values, or write a list as [a,b]."
    if ours := re.match(r"InputError raised while resolving interpolation: (.*)", str(error)):
        return ours[1]
    if isinstance(error, HydraException | OmegaConfBaseException):
        return _unknown_key(error) or f"{first_line}. --help lists the settings."
    if isinstance(error, YAMLError):
        return f"A config file is not valid YAML: {' '.join(str(error).split())}."
    if isinstance(error, MemoryError) or OUT_OF_MEMORY.search(str(error)):
        return (
            "The memory has run out. Any last.ckpt is as it was, and the run can go on from it "
            "with gradient_checkpointing=true. Also try a lower data.batch_size or data.max_tokens "
            "with a higher trainer.accumulate_grad_batches, a lower max_source_length, "
            "trainer.precision=bf16-mixed, or adapter=lora. To predict, lower batch_size."
        )
    if isinstance(error, OSError):
        return f"{first_line}. Check the path, its permissions and the free space."
    if spawned := re.search(r"^seqlab\.errors\.InputError: (.*)", str(error), re.MULTILINE):
        return spawned[1]  # another process's error arrives as the text of its traceback
    # Matched by name, because importing Lightning here would slow every command's start.
    if type(error).__name__ == "MisconfigurationException":
        return f"{' '.join(str(error).split())} Change the trainer settings."
    return None


def _unknown_key(error: Exception) -> str | None:
    typed = re.match(r"Could not override '([^']+)'", str(error))
    if typed is None:
        return None
    key, hint = typed[1], "--help lists them."
    cause = error.__cause__
    if isinstance(cause, OmegaConfBaseException) and isinstance(cause.parent_node, DictConfig):
        whole: Any = OmegaConf.to_container(cause.parent_node._get_root())
        if meant := same_name(key, flatten(whole | {"hydra": None})):
            return f"There is no setting {key}: did you mean {' or '.join(meant)}?"
        known = [str(name) for name in cause.parent_node]
        for match in difflib.get_close_matches(str(cause.key), known, n=1):
            hint = f"did you mean {key.replace(str(cause.key), match, 1)}?"
    if {"-m", "--multirun"} & {*sys.argv}:  # Hydra first composes without the swept groups
        hint += f" If only the options that you sweep over have it, write ++{key}=..."
    return f"There is no setting {key}: {hint} To add a new one, write +{key}=..."


def warn_of_unread_keys(command: str, raw: Mapping[str, Any], elsewhere: str = "") -> None:
    """`raw` is the config before interpolation. `elsewhere` is more text that may interpolate."""
    if command not in ALSO_READ:
        return
    primary = yaml.safe_load((CONFIGS / f"{command}.yaml").read_bytes())
    groups = (name for entry in primary["defaults"] if isinstance(entry, dict) for name in entry)
    known = {*primary, *groups}
    interpolated = re.findall(r"[\w-]+", " ".join(re.findall(r"\$\{[^}]*", f"{raw}{elsewhere}")))
    read = {
        key: x for key, x in raw.items() if key in known or re.fullmatch(ALSO_READ[command], key)
    }
    for key in flatten({key: x for key, x in raw.items() if key not in (*read, *interpolated)}):
        meant = same_name(key, flatten(read)) or difflib.get_close_matches(key, flatten(read), n=1)
        hint = f" Did you mean {' or '.join(meant)}?" if meant else ""
        log.warning("Nothing reads the setting %s, so it has no effect.%s", key, hint)


def same_name(key: str, known: Iterable[str]) -> list[str]:
    """The settings in other sections that end as `key` does, as optimizer.lr for lr."""
    return [x for x in known if x.rpartition(".")[2] == key.rpartition(".")[2]]
