"""Warn of a key that was added to a config, with + or in a YAML file, and that nothing reads."""

import difflib
import logging
import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from seqlab.cli.config_folders import CONFIGS
from seqlab.settings.compare import flatten

log = logging.getLogger(__name__)

# By command: the sections that it reads besides those of its YAML file. A key within a section
# goes to a constructor, which refuses one that it does not know.
ALSO_READ = {
    "train": "task|data|tokenizer",
    "eval": "loss_scale|data",
    "predict": r"task|data|\w+_field",
    "export": "task",
}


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
