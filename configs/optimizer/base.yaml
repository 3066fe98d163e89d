# Any torch optimizer, inside the decoupled weight decay. Further keys go to `inner`.
_target_: seqlab.training.decay.with_decay
_partial_: true
inner:
  _partial_: true
weight_decay: 0.0
scale_with_lr: true # shrink by lr * weight_decay, as AdamW does; false: by weight_decay itself
exempt: biases_and_norms # or null
groups: null # by name, as in {encoder: {match: blocks, lr: 1.0e-5, weight_decay: 0.0}}
layer_decay: null # 0.9 gives each layer 0.9 times the rate of the layer above it
