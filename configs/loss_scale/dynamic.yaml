# Under trainer.precision=16-mixed: halve on an overflow, double after a window of clean steps.
_target_: seqlab.training.loss_scale.DynamicScale
_partial_: true
value: 65536 # to start from
window: 2000
