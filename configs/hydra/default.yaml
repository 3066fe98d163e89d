# Microseconds keep apart two runs that start in the same second.
run:
  dir: logs/${hydra.job.name}/runs/${now:%Y-%m-%d_%H-%M-%S_%f}
sweep:
  dir: logs/${hydra.job.name}/multiruns/${now:%Y-%m-%d_%H-%M-%S_%f}
  subdir: ${hydra.job.num}

output_subdir: null # the commands write .hydra themselves, once the folder is theirs

callbacks:
  sweep:
    _target_: seqlab.cli.sweeps.Sweep

help:
  app_name: ${seqlab.package:}-${hydra.job.name}
  template: |
    ${hydra.help.app_name} [GROUP=OPTION ...] [KEY=VALUE ...]

    == Settings ==
    Change one with key=value. To see a recipe's, add it: experiment=NAME --help

    $CONFIG
    == Groups ==
    $APP_CONFIG_GROUPS
    Shell completion: eval "$$(${hydra.help.app_name} -sc install=bash)", or zsh or fish.
    Hydra's own flags, such as -m and --config-dir: --hydra-help

job_logging:
  formatters:
    brief:
      class: seqlab.outputs.terminal.PrintableFormatter
      format: "%(message)s"
  handlers:
    console:
      formatter: brief
    file:
      encoding: utf-8
      delay: true
  # Libraries speak up only to warn.
  root:
    level: WARNING
  loggers:
    seqlab:
      level: INFO
