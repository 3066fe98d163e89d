# Another model's tokenizer, for weights that start at random. init_from= brings its own.
_target_: seqlab.interop.tokenizer.PretrainedTokenizer
name: google-bert/bert-base-uncased # or a folder with tokenizer.json
revision: null # a branch, a tag or a commit
