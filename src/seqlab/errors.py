"""The ways in which a command gives up without a traceback."""

UPLOAD_THREAD = "upload"  # the name of a thread that an interrupted command does not wait for
DIVERGED = "Training has diverged"  # starts each such error; a study looks for this prefix


class InputError(ValueError):
    """A setting, file or data set is wrong. The message names the cause and the remedy."""


def require_positive(**settings: int | None) -> None:
    """Refuse counts below one. `None` stands for "no limit" and passes."""
    for name, value in settings.items():
        if value is not None and value < 1:
            raise InputError(f"{name} must be at least 1, not {value}.")


def no_effect(cause: str, setting: str, remedy: str) -> InputError:
    """For a setting that was asked for, and that nothing would read."""
    return InputError(f"{cause}, so {setting} would have no effect: {remedy}.")


def brief(error: BaseException) -> str:
    """A library's error, short enough to quote in a message of ours."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


class Interrupted(SystemExit):
    """A signal has stopped the job in good order. The exit code is the shell's for that signal."""

    def __init__(self, signal: int, quietly: bool = False) -> None:
        super().__init__(0 if quietly else 128 + signal)
        self.signal = signal
