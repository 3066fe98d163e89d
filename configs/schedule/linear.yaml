# Falls to zero at the run's last step.
_target_: seqlab.training.schedules.linear
_partial_: true
warmup_steps: 0
