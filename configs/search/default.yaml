# Names and meanings are those of transformers' `generate`.
_target_: seqlab.search.options.SearchOptions
num_beams: 1 # one is greedy decoding
min_length: 0 # both lengths count the start token, or a whole prompt, as one token
max_length: 128
max_new_tokens: null # takes the place of max_length
repetition_penalty: 1.0 # above 1, lowers the score of each token that has occurred, also in the prompt
no_repeat_ngram_size: 0 # bans a token that would repeat an n-gram
length_penalty: 1.0 # a finished text scores log_probability / length ** length_penalty
early_stopping: false # stop when a better text is unlikely; true: at num_beams finished ones; never: when none is possible
num_return_sequences: 1
use_cache: true
do_sample: false # true draws each token at random, under the next three in their order
temperature: 1.0
top_k: 50 # 0 keeps all tokens
top_p: 1.0
stop: null # strings, as in ["Question:"]; a text ends before the first of them
eos_token_id: null # a list of end tokens; with init_from=, a null here or in the next two takes that model's
forced_bos_token_id: null # the first token, as BART needs
forced_eos_token_id: null # the last token of a text that reaches max_length
