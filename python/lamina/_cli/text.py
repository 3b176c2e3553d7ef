"""Showing names that come from the user's files."""

import sys
from collections.abc import Sequence

_MOST_LISTED = 10


def printable(name: object) -> str:
    """With line breaks and terminal codes spelled out, so that it stays one line of text."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(name))


def listed(names: Sequence[object], most: int = _MOST_LISTED) -> str:
    """The first few, with commas."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(printable, names[:most])) + more


def say(text: str) -> None:
    """Prints on standard output, whose encoding may lack some of the letters."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
