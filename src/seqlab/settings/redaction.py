"""Keep keys and passwords out of all that a run writes down."""

import logging
import os
import re
from typing import Any

from seqlab.settings.compare import flatten

log = logging.getLogger(__name__)

HIDDEN = "<hidden>"

# A tokenizer's `pad_token` or an attention's `key` is no secret.
_NAME = (
    r"(?:(?:api|access|auth|private|hf|hub|github|gh|slack|bot)[_-]?(?:key|token)"
    r"|secret(?:[_-]?(?:key|token))?|passw(?:or)?d|credentials?)"
)
_SETTING = re.compile(rf"{_NAME}$", re.IGNORECASE)
_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)$", re.IGNORECASE)
# Under the plain name `token`, a word such as cls or [MASK] is no secret.
_LONG_CODE = r"(?=[\w.+/=-]*\d)[\w.+/=-]{12,}"
_IS = r"""["']?[ \t]*[=:][ \t]*"""
# Each pattern hides what follows its first group.
_TOKEN = re.compile(rf"""(\btoken{_IS}["']?){_LONG_CODE}(?=["'\s,]|$)""", re.IGNORECASE)
_ASSIGNMENT = re.compile(
    rf"""({_NAME}{_IS})(?!null\b|None\b|["']?\$)(?:"[^"\n]+"|'[^'\n]+'|[^\s,"']+)""",
    re.IGNORECASE,
)
# In code, only a string can be a secret, unless it is a template or names an environment variable.
_STRING = re.compile(
    rf"""((?i:{_NAME})(?:: *str)?{_IS}["'](?![A-Z]+_[A-Z_]+["'])"""
    rf"""|\b(?i:token){_IS}["'](?={_LONG_CODE}))"""
    r"""[^\s"'{<$\[][^\s"']*(?=["'])"""
)
_SHAPES = [
    re.compile(r"(://[^\s/:@]+:)(?![{$]|%s@)[^\s/@]+(?=@)"),
    re.compile(r"()\b(?:hf_|gh[opsu]_|github_pat_|wandb_v1_|sk-|xox[abp]-)[\w-]*[^\W_]{24}[\w-]*"),
    re.compile(r"(BEGIN [A-Z ]*PRIVATE KEY-----).*?(?=-----END)", re.DOTALL),
]


def redact(value: Any) -> Any:
    """A config with `HIDDEN` for each secret that shows by its key, its shape or its variable."""
    if isinstance(value, dict):
        return {key: HIDDEN if _is_secret(str(key), x) else redact(x) for key, x in value.items()}
    if isinstance(value, list):
        return [redact(item) for item in value]
    if not isinstance(value, str):
        return value
    for name, secret in os.environ.items():
        if len(secret) >= 12 and secret in value and _VARIABLE.search(name):
            value = value.replace(secret, HIDDEN)
    for shape in _SHAPES:
        value = shape.sub(rf"\1{HIDDEN}", value)
    return value


def redact_text(text: str) -> str:
    """The same for an override, a YAML file or a shell script, whose values need no quotes."""
    return _TOKEN.sub(rf"\1{HIDDEN}", _ASSIGNMENT.sub(rf"\1{HIDDEN}", redact(text)))


def redact_code(text: str) -> str:
    """The same for source code, in which `self.secret = nn.Linear(2, 2)` is no secret."""
    return _STRING.sub(rf"\1{HIDDEN}", redact(text))


def with_secrets(stored: Any, given: Any) -> Any:
    """`stored`, with the value that `given` has in the place of each one that was hidden."""
    if isinstance(stored, dict) and isinstance(given, dict):
        return {key: with_secrets(x, given.get(key)) for key, x in stored.items()}
    return given if HIDDEN in str(stored) and given is not None else stored


def warn_of_hidden(config: dict[str, Any]) -> None:
    """Before its classes are built. Most need their secret only to train, or to download."""
    for key, value in flatten(config).items():
        if HIDDEN in str(value):
            log.warning("%s was not stored. If the class needs it, add ++%s=VALUE.", key, key)


def _is_secret(key: str, value: Any) -> bool:
    if key.lower() == "token":
        return isinstance(value, str) and bool(re.fullmatch(_LONG_CODE, value))
    return type(value) in (str, int) and bool(_SETTING.search(key))
