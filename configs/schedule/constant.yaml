_target_: seqlab.training.schedules.constant
_partial_: true
warmup_steps: 0
