_target_: stripes.Stripes
size: 200
batch_size: 32
