"""The settings that name the user's data files."""

SPLITS = "train", "validation", "test"
DATA_PATHS = ["path", *(split + suffix for split in SPLITS for suffix in ("", "_target"))]
