"""A data set of your own. Splitting, tokenising, caching and batching are inherited."""

from datasets import Dataset

from seqlab.data.module import TextDataModule


class Numbers(TextDataModule):
    def __init__(self, count=200, **options):
        super().__init__(**options)
        self.count = count

    def load(self):
        rows = [
            {"text": f"Take {i}. Double it.", "target": str(2 * i), "label": ["even", "odd"][i % 2]}
            for i in range(self.count)
        ]
        return {"train": Dataset.from_list(rows)}
