"""The error that users see."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130


class FlidsError(Exception):
    """A fault that the user can mend. Its text is one line: the cause, and what to do."""


@contextmanager
def one_line_errors() -> "Iterator[None]":  # Quoted, as set-up imports this on Python 3.8.
    """End the program without a traceback, for such a fault or for Ctrl-C."""
    try:
        yield
    except FlidsError as error:
        sys.exit(f"flids: {error}")
    except PermissionError as error:
        sys.exit(f"flids: Cannot use {error.filename or 'that'}: run this as its owner or as root.")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
