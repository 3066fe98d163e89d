# Multiply the rate by `factor` when `monitor` has not improved for over `patience` validations.
_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
_partial_: true
warmup_steps: 0
factor: 0.5
patience: 1
threshold: 1.0e-4 # the least change that counts as an improvement
threshold_mode: abs # or rel, for a figure that is never negative
cooldown: 0
min_lr: 0.0
