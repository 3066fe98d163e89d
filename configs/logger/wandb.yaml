wandb:
  _target_: seqlab.training.loggers.Wandb
  save_dir: ${output_dir}
  project: seqlab
  entity: null
  name: null
  group: null
  tags: ${tags}
  offline: null # offline unless you are logged in
  log_model: false
