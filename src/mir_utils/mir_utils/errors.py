"""Errors that are shown to users. Each message gives the cause and a remedy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self


class MirError(Exception):
    """Base class of the errors that the command prints without a traceback."""

    exit_status = 1


class InputError(MirError):
    """A file, an argument or the set-up is wrong."""

    exit_status = 2

    @classmethod
    def from_os_error(cls, error: OSError) -> Self:
        return cls(f"{error}. Check the path, its permissions and the free space.")


class JobError(MirError):
    """The input was fine, but the job could not be done."""


@contextmanager
def require_extra(extra: str, install_command: str | None = None) -> Iterator[None]:
    """Turn a failed import in the block into an InputError that says how to install `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        command = install_command or f"scripts/setup.sh {extra}"
        raise InputError(f"This needs {error.name}. Install the extra `{extra}`, as by: {command}") from error
