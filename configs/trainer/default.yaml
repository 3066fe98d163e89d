# Any other Trainer flag can be set with a +, as in +trainer.max_time=00:01:00:00.
_target_: lightning.Trainer
default_root_dir: ${output_dir}

accelerator: auto
devices: 1
num_nodes: 1
strategy: auto

max_epochs: 5
max_steps: -1
accumulate_grad_batches: 1

# The only switches for precision and clipping.
precision: 32-true # or bf16-mixed, or 16-mixed
gradient_clip_val: null
gradient_clip_algorithm: norm # or value

val_check_interval: 1.0
check_val_every_n_epoch: 1
limit_train_batches: null
limit_val_batches: null
limit_test_batches: null
num_sanity_val_steps: 1
log_every_n_steps: 20
deterministic: false
enable_model_summary: true
enable_progress_bar: true

use_distributed_sampler: false # the DataModule splits the batches among the ranks itself
