# The encoder of model=bert and model=bert_classifier. init_from= replaces all but the last three.
preset: tiny # or mini, base, large
num_layers: null # each of these four is the preset's unless it is set
width: null
num_heads: null
feed_forward_size: null
positions: absolute # or relative (Shaw et al.): a vector for each distance, added to keys and values. It cannot be exported
local_init: false # start absolute positions as sinusoids and keys equal to queries, so that attention looks nearby
max_positions: 512
max_distance: 16 # relative positions tell no greater distances apart
num_segments: 2
norm_eps: 1.0e-12
dropout: 0.1
attention_dropout: 0.1
checkpoint_activations: false # less memory, for a second forward pass
