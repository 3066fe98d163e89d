"""Which files in the user's folders are their own. Someone else's run may be unpacked there too."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from seqlab.settings.compare import override_key

_DEFAULTS = re.compile(r"^defaults:(.*(?:\n(?:[ \t#-].*)?)*)", re.MULTILINE)


class OwnFiles:
    def __init__(self, config_folders: Sequence[Path], checkpoint: Path) -> None:
        """The first of `config_folders` is ours. `checkpoint` is the one that is being checked."""
        self.folders, given = list(config_folders), checkpoint.expanduser()
        self.above_checkpoint = {*given.absolute().parents, *given.resolve().parents}
        self._contains_a_run = cache(_contains_a_run)

    def configs(self, overrides: Sequence[str]) -> list[Path]:
        """The YAML files that Hydra could take from these folders, and no others that lie there.

        They are those in our groups, as in model/, and in a group that they or `overrides` name.
        """
        names = [path.stem for folder in self.folders[:1] for path in folder.iterdir()]
        names += [re.split("[/@]", override_key(override))[0] for override in overrides]
        found: list[Path] = []
        for name in (names := list(dict.fromkeys(names))):  # which grows on the way
            for path in self._files_called(name):
                found.append(path)
                listed = " ".join(_DEFAULTS.findall(path.read_text(encoding="utf-8")))
                words = re.findall(r"[\w-]+", re.sub("#.*", "", listed))
                names += [word for word in dict.fromkeys(words) if word not in names]
        return found

    def _files_called(self, name: str) -> Iterator[Path]:
        for folder in self.folders if re.fullmatch(r"[\w-]+", name) else []:
            group = folder / name
            found = [*folder.glob(f"{name}.yaml"), *group.rglob("*.yaml")]
            for path in found:
                # A run may also have been unpacked straight into the folder, or into the group's.
                is_a_runs = path.name == "config.yaml" and self._contains_a_run(path.parent)
                is_hydras = ".hydra" in path.relative_to(folder).parts
                if not (is_a_runs or is_hydras or self.came_with_a_run(path, top=group)):
                    yield path

    def came_with_a_run(self, file: Path, top: Path) -> bool:
        """Whether a folder below `top` has both this file, and a run or the checkpoint."""
        between = (x for x in file.parents if x != top and x.is_relative_to(top))
        others = (x for x in between if not any(own.is_relative_to(x) for own in self.folders))
        return any(x in self.above_checkpoint or self._contains_a_run(x) for x in others)


def _contains_a_run(folder: Path) -> bool:
    return (folder / "status.json").exists() or any(folder.glob("checkpoints/*.ckpt"))
