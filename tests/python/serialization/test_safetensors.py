import io
import json
import os
import struct

import pytest

import lamina
from lamina.safetensors import load_file, load_metadata, save_file
from tests.python.serialization import sample


def by_the_specification(dtype, shape, data):
    header = json.dumps({"x": {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}})
    return struct.pack("<Q", len(header)) + header.encode() + data


def test_round_trip(tmp_path):
    state = sample.make(lamina)
    tensors = {**state["dtypes"], **state["weights"], **dict(zip("ab", state["odd"], strict=True))}
    tensors["complex"] = state["complex"]
    save_file(tensors, path := tmp_path / "model.safetensors", {"format": "pt"})
    assert load_metadata(path) == {"format": "pt"}
    for loaded in (load_file(path), lamina.load(path), lamina.load(io.BytesIO(path.read_bytes()))):
        assert loaded.keys() == tensors.keys()
        for name, tensor in tensors.items():
            assert (loaded[name].dtype, loaded[name].shape) == (tensor.dtype, tensor.shape)
            assert loaded[name].tolist() == tensor.tolist()
    assert load_file(path, "cpu:1")["a"].device == lamina.device("cpu:1")
    assert os.listdir(tmp_path) == [path.name]


def test_bfloat16_has_the_specified_bits(tmp_path):
    bits = b"\x80\x3f\x00\xc0"
    loaded = lamina.load(io.BytesIO(by_the_specification("BF16", [2], bits)))
    assert (loaded["x"].dtype, loaded["x"].tolist()) == (lamina.bfloat16, [1, -2])
    save_file(loaded, path := tmp_path / "file")
    assert b'"BF16"' in path.read_bytes() and path.read_bytes().endswith(bits)


def test_errors(tmp_path):
    (path := tmp_path / "file").write_bytes(by_the_specification("F32", [2], bytes(8))[:-1])
    with pytest.raises(RuntimeError, match="file' is truncated"):
        load_file(path)
    path.write_bytes(by_the_specification("F8_E8M0", [2], bytes(2)))
    with pytest.raises(RuntimeError, match="'x' is of type F8_E8M0"):
        load_file(path)
    with pytest.raises(ValueError, match="'epoch' is a int"):
        save_file({"epoch": 3}, path)
    assert os.listdir(tmp_path) == ["file"]
