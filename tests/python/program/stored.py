"""Takes program files apart and puts them together, from the layout in docs/programs.md alone."""

import io
import struct
from pathlib import Path

# Made from `sample.py` beside them, and never again: later releases must open these very files.
VERSION_1 = Path(__file__).parent / "fixtures" / "version1.lamina"
VERSION_1_NUMERICS = VERSION_1.with_name("version1_numerics.lamina")
VERSION_2 = VERSION_1.with_name("version2.lamina")
HEADER_BYTES = 88

_WORD = 2**64
_FACTORS = 0x87C37B91114253D5, 0x4CF5AD432745937F


def _rotated(word, bits):
    word %= _WORD
    return word << bits | word >> (64 - bits)


def _scrambled(block):
    low, high = struct.unpack("<QQ", block.ljust(16, b"\0"))
    return (
        _rotated(low * _FACTORS[0], 31) * _FACTORS[1],
        _rotated(high * _FACTORS[1], 33) * _FACTORS[0],
    )


def _avalanche(word):
    for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        word %= _WORD
        word = (word ^ word >> 33) * factor % _WORD
    return word ^ word >> 33


def checksum(data):
    """MurmurHash3, x64, 128 bits, seed 0."""
    low = high = 0
    whole = len(data) - len(data) % 16
    for start in range(0, whole, 16):
        first, second = _scrambled(data[start : start + 16])
        low = ((_rotated(low ^ first, 27) + high) * 5 + 0x52DCE729) % _WORD
        high = ((_rotated(high ^ second, 31) + low) * 5 + 0x38495AB5) % _WORD
    first, second = _scrambled(data[whole:])
    low, high = low ^ first ^ len(data), high ^ second ^ len(data)
    low, high = _avalanche(low + high), _avalanche(low + 2 * high)
    return struct.pack("<QQ", (low + high) % _WORD, (low + 2 * high) % _WORD)


def split(content):
    stream = io.BytesIO(content[HEADER_BYTES:])

    def number():
        return int.from_bytes(stream.read(8), "little")

    def string():
        return stream.read(number())

    def weight():
        return [string(), string(), [number() for _ in range(number())], string()]

    return {
        "target": string(),
        "features": [string() for _ in range(number())],
        "ir": string(),
        "weights": [tuple(weight()) for _ in range(number())],
        "code_stamp": string(),
        "code": string(),
    }


def encoded(value):
    """Lists and strings follow their length; a tuple is its parts."""
    if isinstance(value, int):
        return value.to_bytes(8, "little")
    body = value if isinstance(value, bytes) else b"".join(map(encoded, value))
    return body if isinstance(value, tuple) else encoded(len(value)) + body


def sealed(payload, version=2):
    header = struct.pack("<8s36sIQ", b"\x89LAMINA\n", b"program", version, len(payload))
    header += checksum(payload)
    return header + checksum(header) + payload


def join(parts, version=2):
    return sealed(encoded(tuple(parts.values())), version)
