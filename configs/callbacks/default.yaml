defaults:
  - progress_bar
  - _self_

best_checkpoint:
  _target_: seqlab.training.checkpoints.BestCheckpoint
  dirpath: ${output_dir}/checkpoints
  monitor: ${monitor}
  mode: ${monitor_mode}
  weights_only: false # true makes best.ckpt a third of the size; only last.ckpt can then resume

last_checkpoint:
  _target_: seqlab.training.checkpoints.LastCheckpoint
  dirpath: ${output_dir}/checkpoints
  every_n_steps: ${save_every_n_steps}

validation_log:
  _target_: seqlab.training.callbacks.ValidationLog
  monitor: ${monitor}
