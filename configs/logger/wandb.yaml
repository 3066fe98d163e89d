wandb:
  _target_: seqlab.training.loggers.Wandb
  save_dir: ${output_dir}
  project: seqlab
  entity: null
  name: null
  group: null # in a sweep, the name of its folder
  tags: ${tags}
  offline: null # offline unless you are logged in
  log_model: false # upload best.ckpt and last.ckpt as artifacts, when online
