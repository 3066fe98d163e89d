"""Tell a bad setting, which gets a one-line message, from a bug, which needs its traceback."""

import re
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from traceback import extract_tb
from typing import Any

from seqlab.errors import InputError

_PACKAGE = Path(__file__).parents[1]
_STANDARD = sysconfig.get_path("stdlib")


def is_bad_name(error: Exception) -> bool:
    """For an error while importing a `_target_`. False if the module was found, and crashed."""
    crashed = any(frame.name == "<module>" for frame in extract_tb(error.__traceback__))
    return isinstance(error, ModuleNotFoundError) or not crashed


def is_bad_setting(error: Exception, target: Any, settings: Mapping[str, Any]) -> bool:
    """For an error that was caught directly around `target(**settings)`."""
    frames, message = extract_tb(error.__traceback__)[1:], str(error)
    never_entered = not frames  # the arguments do not fit the signature
    module = sys.modules.get(getattr(target, "__module__", ""))
    if (
        isinstance(error, InputError)
        or never_entered
        or is_library(getattr(module, "__file__", ""))
    ):
        return True
    if unknown := re.search(r"unexpected keyword argument '(\w+)'", message):
        # A setting that each constructor has passed on to its base in **options.
        passed_on = all("**" in (frame.line or "") for frame in frames)
        return unknown[1] in settings and passed_on
    # A library refuses a setting by name and value: "dropout has to be between 0 and 1, but got 2".
    words = set(re.findall(r"[\w.+-]*\w", message))
    named = any(str(x) in words and words & {key, *key.split("_")} for key, x in settings.items())
    return isinstance(error, ValueError) and named and is_library(frames[-1].filename)


def is_library(filename: str | None) -> bool:
    path = Path(filename or "")
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    standard = path.is_relative_to(_STANDARD)
    return bool(installed or standard) and not path.is_relative_to(_PACKAGE)
