"""Where Lightning's own checkpoint writing needs help."""

import os
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from seqlab.errors import InputError, brief
from seqlab.files import replacing


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning writes through the temp folder, which is atomic only on the same file system."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        path = Path(path)
        try:
            for draft in path.parent.glob(f"{path.name}.*.partial"):  # of a job that was killed
                draft.unlink()
            with replacing(path) as draft, draft.open("wb") as file:
                torch.save(checkpoint, file)
                file.flush()
                os.fsync(file.fileno())  # or a crash could leave the new name on an empty file
        except (OSError, RuntimeError) as error:
            # torch reports a failed write as a RuntimeError about positions in the file.
            cause = error if isinstance(error, OSError) else error.__context__ or error
            raise InputError(
                f"Could not save {path} ({brief(cause)}). Earlier checkpoints are as they were: "
                "free some space or mend the permissions, then resume."
            ) from error

    def load_checkpoint(
        self, path: str | Path, map_location: Any = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        """Never unpickles an object, and never takes a path for a URL."""
        stored: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        return stored
