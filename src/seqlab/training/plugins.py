"""Where Lightning's own checkpoint writing needs help."""

from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from seqlab.files import replacing


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning writes through the temp folder, which is atomic only on the same file system."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        with replacing(Path(path)) as draft, draft.open("wb") as file:
            torch.save(checkpoint, file)
