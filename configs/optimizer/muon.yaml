# torch.optim.Muon for the hidden matrices, and AdamW for embeddings, the output layer and vectors.
defaults:
  - base
  - _self_

inner:
  _target_: seqlab.training.muon.MuonWithAdamW
lr: 0.003
weight_decay: 0.01
momentum: 0.95 # these three are Muon's
nesterov: true
adjust_lr_fn: match_rms_adamw # scales its updates so that one rate suits both; or original
betas: [0.9, 0.999] # these two are AdamW's
eps: 1.0e-8
