defaults:
  - progress_bar
  - _self_

best_checkpoint:
  _target_: seqlab.training.callbacks.BestCheckpoint
  dirpath: ${output_dir}/checkpoints
  monitor: ${monitor}
  mode: ${monitor_mode}

last_checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  dirpath: ${output_dir}/checkpoints
  filename: last
  save_on_train_epoch_end: true
  enable_version_counter: false

validation_log:
  _target_: seqlab.training.callbacks.ValidationLog
  monitor: ${monitor}
