# For wandb's own sweeps, not for Hydra: wandb sweep configs/wandb_sweep.yaml, then wandb agent ID.
project: seqlab
program: seqlab-train
command:
  - ${program}
  - experiment=toy_seq2seq
  - logger=wandb
  - logger.wandb.offline=false
  - test=false
  - seed=0
  - ${args_no_hyphens}
method: bayes
run_cap: 20
metric:
  name: val/exact_match # the summary holds the best checkpoint's
  goal: maximize
parameters:
  optimizer.lr:
    distribution: log_uniform_values
    min: 0.0001
    max: 0.03
  model.dropout:
    values: [0.0, 0.1, 0.3]
