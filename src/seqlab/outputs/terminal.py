"""Show users' text without letting it move the cursor, change colours or retitle the window."""

import logging

_CONTROLS = [*range(0x20), *range(0x7F, 0xA0)]
_ESCAPED = {code: f"\\x{code:02x}" for code in _CONTROLS if chr(code) not in "\n\t"}


def printable(text: str) -> str:
    """With each control character written out, as \\x1b. Line breaks and tabs stay."""
    return text.translate(_ESCAPED)


class PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))
