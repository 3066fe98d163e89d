"""Tiny random BERTs from transformers, which is the oracle for ours."""

import pytest
import torch

from seqlab.data.batch import Batch
from seqlab.data.wordpiece import WordPieces
from seqlab.models.bert_converter import from_transformers
from seqlab.settings.instantiate import instantiate
from tests.helpers import random_texts

transformers = pytest.importorskip("transformers")

TEXT = "The cat purrs, and the dog barks. It eats fish near the garden; a hungry owl hoots!"


def tokenizer():
    return WordPieces(vocab_size=80).fit([[TEXT]])


def their_bert(kind="BertForPreTraining", **settings):
    sizes = {"hidden_size": 12, "num_attention_heads": 3, "intermediate_size": 20}
    sizes |= {"vocab_size": 80, "num_hidden_layers": 3, "max_position_embeddings": 40}
    model = getattr(transformers, kind)(transformers.BertConfig(**sizes | settings))
    # At the usual scale attention is flat, the biases are zero and the norms are all alike.
    for name, weight in model.named_parameters():
        torch.nn.init.normal_(weight, mean=float("LayerNorm.weight" in name), std=0.4)
    model.config.architectures = [kind]
    return model.eval()


def our_copy(theirs, **settings):
    found = from_transformers(theirs.config.to_dict(), theirs.state_dict())
    ours = instantiate(found.architecture | settings, "model")
    ours.load_state_dict(found.weights)
    return ours.eval()


def random_batch(lengths=(9, 4, 12), counts=(3, 0, 4), vocab_size=80):
    """`counts` says how many tokens of each text are predicted."""
    ids, mask = random_texts(lengths, vocab_size)
    segments = (torch.arange(ids.size(1)) >= torch.tensor(lengths)[:, None] // 2) & mask
    positions = torch.zeros(len(lengths), 4, dtype=torch.long)
    for row, length, count in zip(positions, lengths, counts, strict=True):
        row[:count] = (torch.randperm(length - 1)[:count] + 1).sort().values
    weights = (torch.arange(4) < torch.tensor(counts)[:, None]).float()
    is_random, gold = torch.arange(len(lengths)) % 2, torch.randint(vocab_size, weights.shape)
    return bert_batch(ids, mask, segments.long(), is_random, positions, gold, weights)


def bert_batch(*tensors):
    names = "ids mask segments is_random masked_positions masked_ids masked_weights"
    return Batch(**dict(zip(names.split(), tensors, strict=True)))


def inputs_of(batch):
    return batch.ids, batch.mask, batch.segments


def our_logits(model, batch):
    return model(*inputs_of(batch), batch.masked_positions, batch.masked_weights > 0)


def their_output(theirs, batch, **extra):
    """With the logits of the predicted positions alone."""
    used = batch.masked_weights > 0
    places = used.nonzero()[:, 0], batch.masked_positions[used]
    labels = torch.full_like(batch.ids, -100).index_put(places, batch.masked_ids[used])
    output = theirs(batch.ids, batch.mask.long(), batch.segments, labels=labels, **extra)
    return output, output.get("prediction_logits", output.get("logits"))[places]
