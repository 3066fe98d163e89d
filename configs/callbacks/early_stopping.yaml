defaults:
  - default
  - _self_

early_stopping:
  _target_: seqlab.training.callbacks.EarlyStopping
  monitor: ${monitor}
  mode: ${monitor_mode}
  patience: 3
  min_delta: 0.0
