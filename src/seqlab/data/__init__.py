"""From a data set's rows to batches. module.py has the DataModule, which takes a row through:

load     files.py, hub.py, hub_splits.py, glue.py, synthetic.py
parse    fields.py and schema.py, with labels.py, label_sets.py, class_names.py, flags.py,
         lists.py, words.py and unlabelled.py
split    splits.py, strata.py, groups.py
encode   tokenizers.py, wordpiece.py, special_tokens.py, preprocess.py, examples.py, cache.py
check    checks.py, coverage.py
batch    batching.py, loaders.py, batch.py

wrapper.py is for a task whose examples span rows, and sentences.py divides a text by rule.
"""
