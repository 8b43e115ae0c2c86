"""The exceptions that edgesoftmax raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """The base of every error that edgesoftmax raises."""


class ArgumentError(Error, ValueError):
    """An argument, array or file is not acceptable. The message names it and the fix."""


class UnreadableModelError(ArgumentError):
    """A model file is missing, damaged or too large to read."""


class SizeLimitError(ArgumentError):
    """A tensor would be past a limit that keeps a small file from taking all the memory."""


class BackendError(Error, RuntimeError):
    """A backend is missing, declines the operation, or failed while running it."""


class OutOfMemoryError(BackendError, MemoryError):
    """The host or the device has no room for a plan, a workspace or a result."""


class MissingExtraError(Error, ImportError):
    """An optional dependency is not installed. The message gives the line that installs it."""


def missing_extra(module: str, extra: str, purpose: str, error: ImportError) -> MissingExtraError:
    return MissingExtraError(
        f'{purpose} needs {module} ({error}); in the edgesoftmax checkout, run: pip install ".[{extra}]"'
    )


@contextmanager
def reported(
    kind: type[Error], context: str, caught: tuple[type[Exception], ...] = (ValueError, RuntimeError, OSError)
) -> Iterator[None]:
    """Turn another engine's exceptions, which may span lines, into one line of ours."""
    try:
        yield
    except BackendError:
        raise
    except MemoryError as error:
        raise OutOfMemoryError(f"{context}: out of memory") from error
    except caught as error:
        raise kind(f"{context}: {' '.join(str(error).split())}") from error
