# For wandb's own sweeps, not for Hydra: wandb sweep configs/wandb_sweep.yaml, then wandb agent ID.
project: seqlab
program: seqlab-train
command:
  - ${program}
  - experiment=toy_seq2seq
  - logger=wandb
  - logger.wandb.offline=false
  - monitor=val/loss
  - test=false
  - seed=0
  - ${args_no_hyphens}
method: bayes
run_cap: 20
metric:
  name: val/loss # the summary holds the best checkpoint's
  goal: minimize
parameters:
  optimizer.lr:
    distribution: log_uniform_values
    min: 0.0001
    max: 0.03
  optimizer.weight_decay:
    values: [0.0, 0.01, 0.1]
