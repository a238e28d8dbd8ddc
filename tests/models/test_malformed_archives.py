"""Malformed model files raise `GainHmmError`, in bounded memory."""

import io
import struct
import tracemalloc
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gainhmm import GainHmmError, load_model

VALID_PATH = Path(__file__).with_name("format-1-noise.npz")
with zipfile.ZipFile(VALID_PATH) as valid_archive:
    VALID_MEMBERS = {name: valid_archive.read(name) for name in valid_archive.namelist()}


def create_archive(members, compression=zipfile.ZIP_DEFLATED):
    """Return the bytes of a ZIP file of (name, content) pairs."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive, warnings.catch_warnings(action="ignore"):
        for name, content in members:
            archive.writestr(name, content)
    return file.getvalue()


def create_array_header(descr, shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": shape})
    return file.getvalue()


def create_archive_with_understated_size(compression):
    content = bytearray(create_archive([("spectra.npy", bytes(16 * 2**20))], compression))
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, 100)  # the directory's uncompressed size
    return content


def replace_member(name, content):
    return create_archive((VALID_MEMBERS | {name: content}).items())


@pytest.mark.parametrize(
    ("create_content", "message"),
    [
        (lambda: create_archive_with_understated_size(zipfile.ZIP_BZIP2), "neither stored nor deflated"),
        (lambda: create_archive_with_understated_size(zipfile.ZIP_DEFLATED), "CRC"),
        (lambda: create_archive([("spectra.npy", VALID_MEMBERS["spectra.npy"])] * 2), "repeated"),
        (lambda: create_archive([("a.npy", b"")] * 2000), "more than 256 members"),
        (lambda: create_archive([("a.npy", b"")] * 5000), "directory is larger"),
        (lambda: replace_member("spectra.npy", create_array_header("<U0", (1000, 1000, 1000))), "dtype"),
        (lambda: replace_member("spectra.npy", create_array_header("|V0", (1000, 1000, 1000))), "dtype"),
        (lambda: replace_member("spectra.npy", create_array_header("<f4", (1000, 1000, 1000))), "0 bytes"),
    ],
)
def test_decompression_bomb_raises_in_bounded_memory(tmp_path, create_content, message):
    (tmp_path / "m.npz").write_bytes(create_content())
    tracemalloc.start()
    try:
        with pytest.raises(GainHmmError, match=message):
            load_model(tmp_path / "m.npz")
        assert tracemalloc.get_traced_memory()[1] < 4 * 2**20
    finally:
        tracemalloc.stop()


def mutate_bytes(content):
    """Return a strategy that overwrites a few bytes of `content`."""
    edits = st.dictionaries(st.integers(0, len(content) - 1), st.integers(0, 255), min_size=1, max_size=4)
    return edits.map(lambda edits: bytes(edits.get(index, byte) for index, byte in enumerate(content)))


DTYPES = st.sampled_from(["<f4", ">f8", "<f2", "<i8", "|u1", "|b1", "<U0", "<U2", "|S4", "|O", "<c8", "<M8[s]"])
SHAPES = st.lists(st.sampled_from([-1, 0, 1, 2, 2**31, 2**70]), max_size=3).map(tuple)
ARRAYS = st.builds(
    lambda descr, shape, data: create_array_header(descr, shape) + data,
    DTYPES,
    SHAPES,
    st.sampled_from([0, 4, 8, 16]).flatmap(lambda size: st.binary(min_size=size, max_size=size)),
)
# Members are changed before they are archived too, since a checksum rejects nearly every change made after.
MALFORMED_ARCHIVES = mutate_bytes(VALID_PATH.read_bytes()) | st.sampled_from(sorted(VALID_MEMBERS)).flatmap(
    lambda name: (ARRAYS | mutate_bytes(VALID_MEMBERS[name])).map(lambda content: replace_member(name, content))
)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(content=MALFORMED_ARCHIVES)
def test_fuzzed_file_loads_a_finite_model_or_raises_one_line(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "fuzzed.npz"
    path.write_bytes(content)
    try:
        model = load_model(path)
    except GainHmmError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)
    else:
        assert np.isfinite(model.spectra).all() and np.isfinite(model.stationary_distribution).all()
