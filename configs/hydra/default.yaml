# Microseconds keep apart two runs that start in the same second.
run:
  dir: logs/${hydra.job.name}/runs/${now:%Y-%m-%d_%H-%M-%S_%f}
sweep:
  dir: logs/${hydra.job.name}/multiruns/${now:%Y-%m-%d_%H-%M-%S_%f}
  subdir: ${hydra.job.num}

callbacks:
  sweep:
    _target_: seqlab.cli.sweeps.Sweep

help:
  app_name: seqlab-${hydra.job.name}

job_logging:
  formatters:
    brief:
      format: "%(message)s"
  handlers:
    console:
      formatter: brief
    file:
      encoding: utf-8
  # Libraries speak up only to warn.
  root:
    level: WARNING
  loggers:
    seqlab:
      level: INFO
