"""Plain `nn.Module`s, one file a family."""

# The built-in models. `init_from=` may replace one of these with the source's class.
BUILT_IN = [
    "seqlab.models.bert.BertClassifier",
    "seqlab.models.bert.BertPretrainer",
    "seqlab.models.bert_tagger.BertTagger",
    "seqlab.models.bow.BagOfNgrams",
    "seqlab.models.bow.BagOfWords",
    "seqlab.models.gpt.Gpt",
    "seqlab.models.hf.HfClassifier",
    "seqlab.models.hf.HfEncoder",
    "seqlab.models.hf.HfSeq2Seq",
    "seqlab.models.hf_causal.HfCausal",
    "seqlab.models.hf_spans.HfSpans",
    "seqlab.models.hf_tagger.HfTagger",
    "seqlab.models.lstm.LSTMSeq2Seq",
    "seqlab.models.lstm_tagger.LstmTagger",
    "seqlab.models.modern.ModernClassifier",
    "seqlab.models.modern.ModernPretrainer",
    "seqlab.models.modern_tagger.ModernTagger",
    "seqlab.models.t5.T5",
    "seqlab.models.transformer.Transformer",
]
