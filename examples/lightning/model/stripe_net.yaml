_target_: stripes.StripeNet
channels: 4
dropout: 0.1
lr: 0.01
