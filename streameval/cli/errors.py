"""Errors as one line on standard error."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import typer

from streameval.errors import FormatError, InputError, MergeError
from streameval.results.tables import printable


def write(text: str, stream: TextIO) -> None:
    """A reader that has seen enough, as `head` has, changes neither the other outputs nor the exit status."""
    try:
        print(text, end="", file=stream, flush=True)
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:  # or Python would fail on the same text again as it exits
            os.dup2(nowhere.fileno(), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


def say(message: str) -> None:
    write(f"{printable(message)}\n", sys.stderr)


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except (InputError, MergeError, FormatError, OSError) as error:
        about_file = isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}."
        say(f"Error: {about_file or error}")
        raise typer.Exit(2) from None
    except Exception:  # Python's own status, 1, would say that a limit is not met
        traceback.print_exc()
        raise typer.Exit(2) from None
