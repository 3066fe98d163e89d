"""Delay writing the log and `.hydra/` until the job owns its folder: another run may be there."""

import logging
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from seqlab.outputs.files import write_text
from seqlab.settings.redaction import redact_text


class HeldFiles(logging.Filter):
    def __init__(self, composed: DictConfig, is_first_rank: bool) -> None:
        super().__init__()
        self.texts = dict[str, str]()
        self.records: list[logging.LogRecord] = []
        self.files = [x for x in logging.root.handlers if isinstance(x, logging.FileHandler)]
        hydra = HydraConfig.get()
        has_a_folder = self.files or "output_dir" in composed
        is_unwanted = any(x.endswith("hydra.output_subdir=null") for x in hydra.overrides.hydra)
        if is_first_rank and has_a_folder and not is_unwanted:
            parts = {"config": composed, "hydra": HydraConfig.instance().cfg}
            parts["overrides"] = hydra.overrides.task  # type: ignore[assignment]
            self.texts = {name: OmegaConf.to_yaml(x) for name, x in parts.items()}
        for file in self.files:
            file.addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        if record not in self.records[-1:]:
            self.records.append(record)
        return False

    def release(self, folder: Path) -> None:
        for name, text in self.texts.items():
            write_text(folder / ".hydra" / f"{name}.yaml", redact_text(text))
        for file in self.files:
            path = Path(file.baseFilename)
            if path.parent == Path(HydraConfig.get().runtime.output_dir):
                file.baseFilename = str(folder / path.name)  # which is opened at the first record
            file.removeFilter(self)
            for record in self.records:
                file.handle(record)
        self.texts, self.files, self.records = {}, [], []


def redact_file(path: Path) -> None:
    text = path.read_text(encoding="utf-8")
    if (redacted := redact_text(text)) != text:
        write_text(path, redacted)
