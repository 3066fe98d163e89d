"""Hash files, so that they are recognised by their content and not by their path."""

import hashlib
from collections.abc import Iterable
from pathlib import Path


def content_digest(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
