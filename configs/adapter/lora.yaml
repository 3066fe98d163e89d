# Hu et al., 2022; needs the hf extra. The checkpoint holds what is trained, and names its base.
_target_: seqlab.nn.lora.Lora
r: 8
alpha: 16.0 # the change to a matrix is scaled by alpha / r
dropout: 0.0 # on the adapter's input
target_modules: null # the ends of layers' names, as in [q_proj, v_proj]; by default, every linear layer
