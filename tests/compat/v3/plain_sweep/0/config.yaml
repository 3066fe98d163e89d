data:
  _target_: split_points.Points
seed: 1
tags: []
monitor: val/loss
monitor_mode: null
test: true
test_before: false
compile: false
save_every_n_steps: 1000
ckpt_path: null
init_from: null
revision: null
freeze: null
trust_checkpoint: false
base_path: null
tf32: null
pin_memory: false
persistent_workers: false
padded: null
prefix: ''
max_source_length: null
max_target_length: null
special_tokens_in_text: false
output_dir: /tmp/tmpqav3f2an/plain_sweep/0
model:
  _target_: split_points.Net
  lr: 0.5
loss_scale:
  _target_: seqlab.training.loss_scale.DynamicScale
  _partial_: true
  value: 65536
  window: 2000
trainer:
  _target_: lightning.Trainer
  default_root_dir: /tmp/tmpqav3f2an/plain_sweep/0
  accelerator: cpu
  devices: 1
  num_nodes: 1
  strategy: auto
  max_epochs: 2
  max_steps: -1
  accumulate_grad_batches: 1
  precision: 32-true
  gradient_clip_val: null
  gradient_clip_algorithm: norm
  val_check_interval: 1.0
  check_val_every_n_epoch: 1
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  num_sanity_val_steps: 1
  log_every_n_steps: 20
  deterministic: false
  enable_model_summary: true
  enable_progress_bar: false
  use_distributed_sampler: true
callbacks:
  progress_bar:
    _target_: lightning.pytorch.callbacks.TQDMProgressBar
    refresh_rate: 10
  best_checkpoint:
    _target_: seqlab.training.checkpoints.BestCheckpoint
    dirpath: /tmp/tmpqav3f2an/plain_sweep/0/checkpoints
    monitor: val/loss
    mode: null
    weights_only: false
  last_checkpoint:
    _target_: seqlab.training.checkpoints.LastCheckpoint
    dirpath: /tmp/tmpqav3f2an/plain_sweep/0/checkpoints
    every_n_steps: 1000
  validation_log:
    _target_: seqlab.training.callbacks.ValidationLog
    monitor: val/loss
logger:
  csv:
    _target_: seqlab.training.loggers.Csv
    save_dir: /tmp/tmpqav3f2an/plain_sweep/0
    name: csv
