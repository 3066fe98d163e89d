"""The commands behind v1/, which write_v1.py of commit 46008b8 ran on the code of 6d38b10.

The sweep in v2/ imports this module, so an edit to its code would make that sweep's jobs run again.
"""

from pathlib import Path

V1 = Path(__file__).parent / "v1"
SMALL = "seed=0 data.train_size=48 data.eval_size=6 data.batch_size=8 trainer.max_epochs=1"
SMALL += " trainer.accumulate_grad_batches=2 trainer.enable_progress_bar=false"
BOW = "model=bow model.embedding_size=4 model.hidden_sizes=[4] optimizer.lr=0.05"
LSTM = "model=lstm tokenizer=word model.width=4 model.num_layers=1 search.max_length=4"
T5 = "model=t5 tokenizer=word model.width=4 model.head_size=2 model.feed_forward_size=4"
T5 += " model.encoder_layers=1 model.decoder_layers=1 search.max_length=4"
TINY_BERT = "model.width=4 model.num_layers=1 model.feed_forward_size=4 model.max_positions=32"
TINY_BERT += " tokenizer.vocab_size=80"
BERT = f"model=bert max_source_length=32 {TINY_BERT}"
TEXTS = ["rain and fog", "three one four", "The cat [MASK]."]


def own(name):
    return f"tests.compat.programs.{name}"


RUNS = {"bow": BOW, "lstm": LSTM, "t5": T5, "bert": BERT}
RUNS["guessed"] = f"{BOW} task._target_={own('Scored')} monitor=val/confidence"
SWEEP = f"-m {SMALL} {BOW} seed=1,2 trainer.max_epochs=2 hydra.sweep.dir=sweep"
PROGRAMS = {
    name: f"{BOW} task._target_={own(name)}"
    for name in (
        "Focal",
        "Penalised",
        "Untrained",
        "TrainedTwice",
        "Scored",
        "FromScratch",
        "WithTemperature",
    )
}
PROGRAMS |= {
    "Sharpened": f"{LSTM} task._target_={own('Sharpened')} task.loss_per=sequence",
    "HalfNextSentence": f"{BERT} task._target_={own('HalfNextSentence')}",
    "IgnoredLoss": f"{BERT} task._target_={own('IgnoredLoss')}",
    "SizedByField": f"{BOW} data._target_={own('SizedByField')}",
    "halving": f"{BOW} schedule._target_={own('halving')}",
}
