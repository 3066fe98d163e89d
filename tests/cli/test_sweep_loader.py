import pytest
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from omegaconf import OmegaConf

from seqlab.cli.composing.sweep_loader import SweepLoader


@pytest.mark.slow
def test_each_job_of_a_sweep_gets_the_config_that_hydra_composes(cli, monkeypatch):
    ours, jobs = SweepLoader.load_sweep_config, []

    def compared(loader, master_config, sweep_overrides):
        arguments = master_config, sweep_overrides
        config = ours(loader, *arguments)
        hydras = ConfigLoaderImpl.load_sweep_config(loader, *arguments)
        jobs.append(OmegaConf.to_container(config) == OmegaConf.to_container(hydras))
        return config

    monkeypatch.setattr(SweepLoader, "load_sweep_config", compared)
    monkeypatch.setattr("seqlab.runs.train.run", lambda config, builder: 0.0)
    values = "seed=1,2", "+trainer.max_time=00:01:00:00", "~trainer.max_epochs", "tags=[a,b]"
    values += "++optimizer.groups={first:{match:a}}", "prefix=${x}", "data.seed=${seed}"
    naming = "hydra.job.config.override_dirname.exclude_keys=[seed]"
    folders = "hydra.sweep.subdir=job${hydra.job.num}"
    choices = "optimizer=sgd,adam", "callbacks=none"
    cli("train", "-m", "model=bow", *values, *choices, naming, folders)
    assert jobs == [True] * 8  # each is checked, and then launched
