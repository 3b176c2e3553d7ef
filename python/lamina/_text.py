"""The text of files that people write or export."""

import json

from lamina._extras import needed_for


def text_of(data: bytes) -> str:
    """Decodes UTF-8, UTF-16 or UTF-32, with or without a BOM, or what Windows calls ANSI."""
    with needed_for("reading a text file"):
        from bs4.dammit import UnicodeDammit

    # Latin-1 takes any bytes, so the library never has to guess from statistics.
    encodings = [json.detect_encoding(data), "cp1252", "latin-1"]
    return UnicodeDammit(data, user_encodings=encodings).unicode_markup or ""
