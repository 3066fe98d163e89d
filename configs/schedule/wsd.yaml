# Warm-up, a stable rate, then a decay to end_lr over the last part of the run.
_target_: seqlab.training.schedules.wsd
_partial_: true
warmup_steps: 0
decay_fraction: 0.2
shape: linear # or cosine
end_lr: 0.0
