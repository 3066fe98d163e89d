"""A few steps of each recipe on its real data. The full runs are in docs/results.md."""

from tests.helpers import metrics

BRIEF = "seed=0", "trainer.limit_val_batches=2", "trainer.limit_test_batches=2"


def test_the_bow_recipe_learns_on_imdb(cli, real_data):
    recipe = "experiment=imdb_bow", f"data.path={real_data('imdb')}"
    scores = metrics(cli.train(*recipe, "seed=0", "test=false", "trainer.max_steps=150"))
    assert scores["val/acc"] > 0.8


def test_the_lstm_recipe_learns_on_multi30k(cli, real_data):
    recipe = "experiment=multi30k_lstm", f"data.path={real_data('multi30k')}"
    small = "model.width=64", "trainer.max_steps=60", "schedule.warmup_steps=0", "optimizer.lr=0.01"
    scores = metrics(cli.train(*recipe, *BRIEF, *small, "search.max_length=20"))
    assert scores["test/perplexity"] < 1000  # of a vocabulary of 5,000
    assert scores["test/bleu"] > 0


def test_the_lstm_recipe_scores_itself_and_lead_three_on_cnndm(cli, real_data):
    recipe = "experiment=cnndm_lstm", f"data.path={real_data('cnn_dailymail')}"
    scores = metrics(
        cli.train(*recipe, *BRIEF, "model.width=32", "trainer.max_steps=2", "data.train_rows=300")
    )
    assert scores["test/lead3_rouge1"] > 20 > scores["test/rouge1"]
