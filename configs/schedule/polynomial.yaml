# After the warm-up: (lr - end_lr) * (1 - progress) ** power + end_lr
_target_: seqlab.training.schedules.polynomial
_partial_: true
warmup_steps: 0
decay_steps: null # null ends the decay at the run's last step
end_lr: 0.0
power: 1.0
decay_from_start: false # true counts the progress from step 0, as MindSpore does
