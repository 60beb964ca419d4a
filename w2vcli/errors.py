"""User-facing errors and warnings. Messages have the form `location: problem; fix`."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class W2VError(Exception):
    """Base class of the errors that are reported without a traceback."""

    exit_status = 1
    cli_message: str | None = None  # the original message, once flag names have been translated


class SettingError(W2VError):
    """A setting is out of range, or the settings are incompatible."""

    exit_status = 2


class GateError(W2VError):
    """A score is below the minimum that the user requires."""

    exit_status = 3


class UnknownWordError(W2VError, KeyError):
    """A word has no vector."""

    __str__ = W2VError.__str__  # KeyError's adds quotes


class OutputBusyError(W2VError):
    """Another run is writing the same output."""

    exit_status = 75  # EX_TEMPFAIL


class W2VWarning(UserWarning):
    """The operation continued, but its result may be unexpected."""


def warn(message: str) -> None:
    warnings.warn(message, W2VWarning, stacklevel=2)


def escape_unprintable(text: str) -> str:
    """Escape control characters, since words and paths are untrusted input."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def format_word(word: bytes, limit: int = 60) -> str:
    """Quote `word` for a message, truncated to `limit` characters."""
    text = word.decode(errors="backslashreplace")
    return f"'{text[:limit]}{'...' * (len(text) > limit)}'"


# The first three alternatives skip a leading path, quoted user data and quoted commands.
_FLAG = re.compile(r"""^\S+:|(?<!\w)'[^']*'|`[^`]*`|(?<![^ (])--([a-z][a-z-]*)""")
_PARAMETER_NAMES = {"iter": "epochs"}


def _translate_flag(match: re.Match[str]) -> str:
    return _PARAMETER_NAMES.get(match[1], match[1].replace("-", "_")) if match[1] else match[0]


@contextmanager
def translate_flag_names() -> Iterator[None]:
    """Rewrite flags in a W2VError as Python parameters: `--min-count` becomes `min_count`."""
    try:
        yield
    except W2VError as error:
        error.cli_message = error.cli_message or str(error)
        error.args = (_FLAG.sub(_translate_flag, str(error)),)
        raise


@contextmanager
def wrap_os_errors(location: str, action: str, hint: str) -> Iterator[None]:
    """Convert an OSError, except BrokenPipeError, to a W2VError that names `location`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise W2VError(f"{location}: cannot {action}: {error.strerror or error}; {hint}") from error
