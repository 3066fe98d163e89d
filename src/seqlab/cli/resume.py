"""For `seqlab-train ckpt_path=`: have Hydra lay the overrides on the checkpoint's own config."""

import logging
import re
from pathlib import Path
from typing import Any, NamedTuple

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from omegaconf import DictConfig, OmegaConf

from seqlab.cli.config_folders import users_first, with_primary
from seqlab.errors import InputError
from seqlab.runs.job import Job
from seqlab.settings.compare import (
    FOLDER,
    WRITERS,
    Config,
    flatten,
    map_texts,
    override_key,
    portable,
)
from seqlab.settings.merge import left_open, merge
from seqlab.weights.own_files import OwnFiles

log = logging.getLogger(__name__)

NAME = "resumed"
LINK = re.compile(r"\$\{([\w.]+)\}")


class Resumption(NamedTuple):
    arguments: list[str]  # for Hydra, with the config `NAME`
    choices: list[str]


def choices_in(overrides: list[str], folders: list[Path]) -> list[str]:
    """The overrides that pick a file from a group, other than one that only sets up a sweep."""
    groups = {path.name for folder in folders for path in folder.glob("*/")}
    groups -= {"hydra", "hparams_search"}
    return [x for x in overrides if re.split("[=@]", x.lstrip("+~"))[0] in groups]


def links_in(raw: dict[str, Any]) -> dict[str, str]:
    """The settings of an unresolved config that are another's value, as `${monitor}` is."""
    found = {key: LINK.fullmatch(x) for key, x in flatten(raw).items() if isinstance(x, str)}
    return {key: match[1] for key, match in found.items() if match}


def made_from_seed(raw: dict[str, Any]) -> list[str]:
    """The settings of an unresolved config that hold ${seed}, or a setting that does."""
    used = {key: set(LINK.findall(str(value))) for key, value in flatten(raw).items()}
    found = ["seed"]
    for source in found:  # which grows on the way
        found += [key for key, sources in used.items() if source in sources and key not in found]
    return found[1:]


def prepare(
    arguments: list[str], folders: list[Path], project: str | None = None
) -> Resumption | None:
    override = _last_override("ckpt_path", arguments)
    if override is None or override.value() is None:
        return None
    picked = choices_in(arguments, folders)
    if override.is_sweep_override() or any("," in x and "[" not in x for x in picked):
        raise InputError(
            "A sweep from a checkpoint varies single settings, not ckpt_path= or a group: "
            "run one sweep for each."
        )
    from seqlab.runs.sources import read_trusted  # imports torch, which --help can do without

    path = OmegaConf.create({"path": override.value()}).path
    trust = _last_override("trust_checkpoint", arguments)
    given = {"trust_checkpoint": trust and trust.value()}
    job = Job(overrides=arguments, config_folders=folders, project=project)
    stored = read_trusted(str(path), given, job, sections=None).blueprint
    config = _as_template(stored.config, stored.run.get("links", {}))
    own_configs = OwnFiles(folders, Path(str(path))).configs(arguments)
    choices = [x for x in stored.run.get("choices", []) if _is_among(x, own_configs)]
    if picked:
        before, after = (_composed(x, folders) for x in (choices, choices + picked))
        config = merge(config, _set_by_choice(before, after, config), whole=True)
        if before == after:
            log.warning(
                "The checkpoint was trained with %s, so its settings stand.", " ".join(picked)
            )

    config |= {"output_dir": "${hydra:runtime.output_dir}", "trust_checkpoint": False}
    config["defaults"] = ["_self_", {"hydra": "default"}, {"hparams_search": None}]
    config["hydra"] = {"job": {"name": "train"}}
    ConfigStore.instance().store(NAME, config)
    # What the first command added with a + is there by now.
    rest = [re.sub(r"^\+(?=\w[\w.]*=)", "++", x) for x in arguments if x not in picked]
    return Resumption(rest, choices + picked)


def _last_override(key: str, arguments: list[str]) -> Override | None:
    typed = [x for x in arguments if x.lstrip("+").startswith(f"{key}=")]
    return OverridesParser.create().parse_overrides(typed)[-1] if typed else None


def _as_template(stored: dict[str, Any], links: dict[str, str]) -> dict[str, Any]:
    """All stored text stays text: a "${oc.env:...}" in it must not read the environment."""
    config: dict[str, Any] = map_texts(portable(stored), _escaped)
    for key in filter(config.__contains__, WRITERS):
        config[key] = map_texts(
            config[key], lambda x: re.sub(rf"^\\(?={re.escape(FOLDER)})", "", x)
        )
    # A link must not change what was checked: a class's name, or a path in the run's folder.
    checked = portable(stored) | {"output_dir": stored["output_dir"], "ckpt_path": ...}
    for key, source in links.items():
        value = _value_at(checked, key)
        is_fixed = value is ... or "_target_" in key or FOLDER in str(value)
        if (
            LINK.fullmatch(f"${{{source}}}")
            and not is_fixed
            and _value_at(checked, source) == value
        ):
            parent, _, name = key.rpartition(".")
            if isinstance(node := _value_at(config, parent) if parent else config, dict):
                node[name] = f"${{{source}}}"
    return config


def _value_at(node: Any, key: str) -> Any:
    """`...` if there is none."""
    for name in key.split("."):
        node = node.get(name, ...) if isinstance(node, dict) else ...
    return node


def _escaped(text: str) -> str:
    return re.sub(r"(\\*)\$\{", lambda match: match[1] * 2 + "\\${", text)


def _is_among(choice: str, configs: list[Path]) -> bool:
    match = re.fullmatch(r"\+?(\w+)=([\w-]+)", choice)
    return match is not None and any((x.parent.name, x.stem) == match.groups() for x in configs)


def composed(
    name: str, overrides: list[str], folders: list[Path], with_hydra: bool = False
) -> DictConfig:
    """As a command would compose it, where --config-dir has named `folders`."""
    quoted = (QuotedString(f"file://{x}", Quote.single).with_quotes() for x in folders[1:])
    overrides = [*overrides, f"hydra.searchpath=[{','.join(quoted)}]"]
    with users_first(folders), initialize_config_dir(str(folders[0]), version_base="1.3"):
        return with_primary(name, lambda x: compose(x, overrides, return_hydra_config=with_hydra))


def _composed(choices: list[str], folders: list[Path]) -> Any:
    latest = {override_key(choice): choice for choice in choices}
    return OmegaConf.to_container(composed("train", [*latest.values()], folders))


def _set_by_choice(before: Config, after: Config, stored: Config) -> Config:
    """The settings in which the two choices differ. All others are left to the checkpoint."""
    given = left_open({}, *(key for key in stored if key in after or key not in before))
    for key, value in after.items():
        if all(isinstance(x.get(key), dict) for x in (before, after, stored)):
            given[key] = _set_by_choice(before[key], value, stored[key])
        elif key not in before or before[key] != value:
            given[key] = value
    return given
