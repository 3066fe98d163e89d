"""A tiny random Llama with a chat template, as a folder that we and the peers both load."""

import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

transformers = pytest.importorskip("transformers")

SPECIAL = [
    "<|endoftext|>",
    "<|im_start|>",
    "<|im_end|>",
]  # a reply ends with another token than eos
TEMPLATE = (
    "{% for x in messages %}{{ '<|im_start|>' + x.role + '\\n' }}"
    "{% if x.role == 'assistant' %}OPEN{{ x.content | trim }}<|im_end|>CLOSE"
    "{% else %}{{ x.content }}<|im_end|>{% endif %}{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
UNMARKED = TEMPLATE.replace("OPEN", "").replace("CLOSE", "")
MARKED = TEMPLATE.replace("OPEN", "{% generation %}").replace("CLOSE", "{% endgeneration %}")
TEXT = "user assistant system Question: Answer: the cat eats fish, and the dog eats bones."


def chat_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder, letters = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    options = {"special_tokens": SPECIAL, "initial_alphabet": letters, "show_progress": False}
    tokenizer.train_from_iterator([TEXT], trainers.BpeTrainer(vocab_size=290, **options))
    return tokenizer


def write_chat_model(folder, seed=0):
    torch.manual_seed(seed)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=chat_tokenizer(), eos_token=SPECIAL[0], pad_token=SPECIAL[0]
    )
    tokenizer.chat_template = UNMARKED
    sizes = {"hidden_size": 16, "intermediate_size": 20, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 2, "max_position_embeddings": 256, "initializer_range": 0.3}
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), bos_token_id=0, eos_token_id=0, **sizes
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def peers_loss_and_gradients(trainer):
    """Of one batch with all the training rows of one of trl's trainers."""
    batch = next(iter(trainer.get_train_dataloader()))
    loss = trainer.compute_loss(trainer.model.train(), batch)
    loss.backward()
    return loss.item(), {i: x.grad for i, x in enumerate(trainer.model.parameters())}


PEER = {"use_cpu": True, "bf16": False, "report_to": "none", "gradient_checkpointing": False}
PEER |= {"per_device_train_batch_size": 32}
