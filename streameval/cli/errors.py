"""Errors as one line on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from streameval.errors import FormatError, InputError, MergeError
from streameval.results.tables import printable


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # as in `streameval eval ... | head`; Typer ends quietly
        raise
    except (InputError, MergeError, FormatError, OSError) as error:
        about_file = isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}."
        say(f"Error: {about_file or error}")
        raise typer.Exit(2) from None
