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
output_dir: /tmp/tmpqav3f2an/sweep/0
data:
  text_column: text
  pair_column: null
  label_column: label
  target_column: null
  messages_column: null
  choices_column: null
  group_column: null
  label_names: null
  label_separator: null
  label_flags: null
  check_labels: true
  seed: 0
  validation_fraction: 0.1
  train_rows: null
  num_folds: null
  fold: null
  stratify: true
  tests: null
  batch_size: 8
  max_tokens: null
  by_length: true
  num_workers: 0
  tokenise_workers: null
  cache_dir: null
  _target_: seqlab.tasks.classification.toy.Topics
  train_size: 48
  eval_size: 6
task:
  _target_: seqlab.tasks.classification.Classification
  predictor:
    _target_: seqlab.predictors.classifier.Classifier
  label_smoothing: 0.0
  metrics: null
tokenizer:
  _target_: seqlab.data.tokenizers.Words
  vocab_size: 30000
  min_frequency: 1
  lowercase: true
model:
  _target_: seqlab.models.bow.BagOfWords
  embedding_size: 4
  hidden_sizes:
  - 4
  init_scale: 0.01
  sparse: false
optimizer:
  _target_: seqlab.training.decay.with_decay
  _partial_: true
  inner:
    _partial_: true
    _target_: torch.optim.Adam
  weight_decay: 0.01
  scale_with_lr: true
  exempt: biases_and_norms
  groups: null
  layer_decay: null
  lr: 0.05
  betas:
  - 0.9
  - 0.999
  eps: 1.0e-08
  fused: true
schedule:
  _target_: seqlab.training.schedules.linear
  _partial_: true
  warmup_steps: 0
loss_scale:
  _target_: seqlab.training.loss_scale.DynamicScale
  _partial_: true
  value: 65536
  window: 2000
search:
  _target_: seqlab.search.options.SearchOptions
  num_beams: 1
  min_length: 0
  max_length: 128
  max_new_tokens: null
  repetition_penalty: 1.0
  no_repeat_ngram_size: 0
  length_penalty: 1.0
  early_stopping: false
  num_return_sequences: 1
  use_cache: true
  do_sample: false
  temperature: 1.0
  top_k: 50
  top_p: 1.0
  eos_token_id: null
  forced_bos_token_id: null
  forced_eos_token_id: null
trainer:
  _target_: lightning.Trainer
  default_root_dir: /tmp/tmpqav3f2an/sweep/0
  accelerator: cpu
  devices: 1
  num_nodes: 1
  strategy: auto
  max_epochs: 2
  max_steps: -1
  accumulate_grad_batches: 2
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
  use_distributed_sampler: false
callbacks:
  progress_bar:
    _target_: lightning.pytorch.callbacks.TQDMProgressBar
    refresh_rate: 10
  best_checkpoint:
    _target_: seqlab.training.checkpoints.BestCheckpoint
    dirpath: /tmp/tmpqav3f2an/sweep/0/checkpoints
    monitor: val/loss
    mode: null
    weights_only: false
  last_checkpoint:
    _target_: seqlab.training.checkpoints.LastCheckpoint
    dirpath: /tmp/tmpqav3f2an/sweep/0/checkpoints
    every_n_steps: 1000
  validation_log:
    _target_: seqlab.training.callbacks.ValidationLog
    monitor: val/loss
logger:
  csv:
    _target_: seqlab.training.loggers.Csv
    save_dir: /tmp/tmpqav3f2an/sweep/0
    name: csv
