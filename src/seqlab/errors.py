"""The error that commands report in one line."""


class InputError(ValueError):
    """A setting, file or data set is wrong. The message names the cause and the remedy."""


def require_positive(**settings: int | None) -> None:
    """Refuse counts below one. `None` stands for "no limit" and passes."""
    for name, value in settings.items():
        if value is not None and value < 1:
            raise InputError(f"{name} must be at least 1, not {value}.")


def brief(error: BaseException) -> str:
    """A library's error, short enough to quote in a message of ours."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
