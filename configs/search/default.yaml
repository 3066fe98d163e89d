# Names and meanings are those of transformers' `generate`.
_target_: seqlab.search.options.SearchOptions
num_beams: 1
min_length: 0 # both lengths count the start token, or a whole prompt, as one token
max_length: 128
max_new_tokens: null # takes the place of max_length
repetition_penalty: 1.0
no_repeat_ngram_size: 0
length_penalty: 1.0
early_stopping: false # or true, or never
num_return_sequences: 1
use_cache: true
do_sample: false # true draws each token at random, under the next three
temperature: 1.0
top_k: 50 # 0 keeps all tokens
top_p: 1.0
eos_token_id: null # a list of end tokens; with init_from=, a null here or in the next two takes that model's
forced_bos_token_id: null
forced_eos_token_id: null
