# Needs the tensorboard extra.
tensorboard:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  save_dir: ${output_dir}
  name: tensorboard
  default_hp_metric: false
