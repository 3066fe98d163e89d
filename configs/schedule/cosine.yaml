# After the warm-up, half a cosine down to end_lr at the run's last step.
_target_: seqlab.training.schedules.cosine
_partial_: true
warmup_steps: 0
end_lr: 0.0
