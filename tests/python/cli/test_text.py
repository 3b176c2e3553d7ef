import pytest

from lamina._text import text_of


@pytest.mark.parametrize("text", ["", "data: é\n", "data: ÄÖÜ \n", '{"name": "€ 5 µm²"}'])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_short_texts_are_never_misread(text, encoding):
    assert text_of(text.encode(encoding)) == text


def test_a_byte_that_windows_lacks_is_no_obstacle():
    assert text_of(b"\x81 caf\xe9").endswith(" café")
