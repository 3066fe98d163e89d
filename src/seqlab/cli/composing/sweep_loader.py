"""Compose a sweep's YAML files once for all jobs that choose the same ones.

Hydra composes each job twice, to check it and to launch it, and starts from the files each time.
That would take a third of a short job. This uses private parts of Hydra, so a test compares its
configs with Hydra's own.
"""

from copy import deepcopy
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.defaults_list import Overrides
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf


class SweepLoader(ConfigLoaderImpl):
    composed: dict[tuple[str, ...], DictConfig]  # by the choices
    groups: Any  # Hydra's view of the config folders

    def __getstate__(self) -> dict[str, Any]:
        """A launcher sends the loader along with each job, which needs no other job's config."""
        return vars(self) | {"composed": {}}

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> Any:
        overrides = OverridesParser.create().parse_overrides(sweep_overrides)
        values = Overrides(self.groups, overrides).config_overrides  # such as seed=1
        choices = tuple(str(x.input_line) for x in overrides if x not in values)  # as model=bow
        if choices not in self.composed:
            self.composed[choices] = super().load_sweep_config(master_config, list(choices))

        config = deepcopy(self.composed[choices])
        self._apply_overrides_to_config(values, config)
        own = [override for override in overrides if not override.is_hydra_override()]
        config.hydra.overrides.task = [override.input_line for override in own]
        config.hydra.overrides.hydra.extend([x.input_line for x in values if x not in own])
        naming = config.hydra.job.config.override_dirname
        config.hydra.job.override_dirname = get_overrides_dirname(own, **naming)
        return config


def use_sweep_loader(sweep: DictConfig) -> None:
    """For the sweep that is starting. Hydra has no setting for the class of its loader."""
    loader: Any = GlobalHydra.instance().config_loader()
    name = sweep.hydra.job.config_name
    overrides = OmegaConf.to_container(sweep.hydra.overrides.hydra, resolve=False)
    _, loader.groups = loader._parse_overrides_and_create_caching_repo(name, overrides)
    loader.__class__, loader.composed = SweepLoader, {}
