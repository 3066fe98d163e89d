# Under trainer.precision=16-mixed. A step that overflows is skipped, and the scale stays.
_target_: seqlab.training.loss_scale.FixedScale
_partial_: true
value: 1024
