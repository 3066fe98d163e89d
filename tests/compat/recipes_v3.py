"""The commands behind the files in v3/, and the data set that one of them reads.

The runs in v3/ record this code, so an edit to it would make them other runs.
"""

from pathlib import Path

from seqlab.tasks.classification.toy import Topics
from tests.compat.recipes import BOW, SMALL
from tests.compat.recipes_v2 import TINY_GPT

V3 = Path(__file__).parent / "v3"
CONFIGS = Path(__file__).parent / "plain"


class OtherNames(Topics):
    """Format 3 left out the splits `dev` and `spare`, and held out a part of train."""

    def load(self):
        train, validation, test = map(super().load().get, ["train", "validation", "test"])
        return {"train": train, "dev": validation, "spare": validation, "test": test}


GPT = f"model=gpt {TINY_GPT} tokenizer.vocab_size=300 search.max_new_tokens=3"
ENCODER = "model=hf_encoder +model.config_overrides={hidden_size:4,num_attention_heads:1"
ENCODER += ",intermediate_size:4,num_hidden_layers:1,max_position_embeddings:64}"
QUESTION = {"text": "What does the cat eat?", "choices": ["fish", "hay"]}
# By name: the settings, and the inputs that the run predicts for.
RUNS = {
    "bow": (f"{BOW} special_tokens_in_text=true", ["rain and fog"]),
    "lora": ("model=bow adapter=lora adapter.r=2 init_from=bow/checkpoints/best.ckpt", ["rain"]),
    "chat": (f"{GPT} data=toy_chats", [[{"role": "user", "content": "What does the cat eat?"}]]),
    "preference": (f"{GPT} task=preference", ["What does the cat eat?"]),
    "choice": (f"{GPT} task=multiple_choice task.shots=1", [QUESTION]),
    "retrieval": (f"{ENCODER} tokenizer.vocab_size=100", ["cat"]),
    "other_names": (f"{BOW} data._target_={__name__}.OtherNames", ["rain and fog"]),
}
PLAIN = "model=net data=points seed=1 trainer.max_epochs=1 trainer.enable_progress_bar=false"
PLAIN_RUNS = {"plain": PLAIN, "plain_ddp": f"{PLAIN} trainer=ddp_sim"}
SWEEPS = {
    "sweep": f"-m {SMALL} {BOW} seed=1,2 trainer.max_epochs=2",
    "plain_sweep": f"-m {PLAIN} seed=1,2 trainer.max_epochs=2",
}
STUDY = {
    "output": "study",
    "common": [*SMALL.split()[1:], *BOW.split(), "callbacks=none", "logger=none"],
    "methods": {"wide": [], "narrow": ["model.embedding_size=1"]},
    "tune": {"optimizer.lr": [0.001, 0.01, 0.1]},
    "trials": 3,
    "seeds": 2,
    "metric": "loss",
}
