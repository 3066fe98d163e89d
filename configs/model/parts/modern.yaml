# The encoder of model=modern, modern_classifier and modern_tagger. init_from= replaces all but dropout.
width: 128
num_layers: 2
num_heads: 2
feed_forward_size: 384
activation: squared_relu # or relu, or swiglu
max_positions: 512 # longer texts are cut; the rotary positions themselves have no limit
rotary_base: 10000.0
dropout: 0.0
