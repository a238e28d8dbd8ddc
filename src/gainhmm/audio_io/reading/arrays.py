"""One audio track of a file as arrays."""

import logging
import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gainhmm.audio_io.reading.byte_reader import ByteReader
from gainhmm.audio_io.reading.containers.wav import WavReader, is_wav
from gainhmm.audio_io.samples import DecodingPlan, Samples, to_float32
from gainhmm.audio_io.sources import open_source, prefix_errors_with_path

if TYPE_CHECKING:
    from gainhmm.audio_io.reading.decoders import Decoder
from gainhmm.text import escape_unprintable

_logger = logging.getLogger(__name__)


def read_blocks(path: str | os.PathLike[str]) -> tuple[int, Generator[NDArray[np.float32], None, None]]:
    """Return the first audio track's rate, and its audio in one or more float32 blocks of (frames, channels).

    The blocks have the format that the track starts with. Warnings are logged after the last block.
    """
    blocks = _generate_rate_and_blocks(Path(path))
    return next(blocks), blocks


def read_audio(path: str | os.PathLike[str]) -> tuple[NDArray[np.float32], int]:
    """Return the first audio track as float32 (frames, channels), and its rate.

    If the format of a regular file changes, the result has the highest rate and channel count.
    """
    path, plan = Path(path), DecodingPlan()
    with prefix_errors_with_path(path):
        for _ in range(2):
            with _open_decoder(path, None, plan) as (rate, blocks, warnings, decoder):
                audio = np.concatenate([to_float32(block) for block in blocks])
            if not decoder or (plan := decoder.revise_plan()) == decoder.plan or not path.is_file():
                break
    _log_warnings(path, warnings)
    return audio, rate


@contextmanager
def open_track(path: Path | None, number: int | None) -> Iterator[tuple[int, Iterator[Samples], list[str]]]:
    """Yield an audio track's rate, its blocks in their own dtype, and the list that collects its warnings."""
    with _open_decoder(path, number, DecodingPlan()) as (rate, blocks, warnings, _):
        yield rate, blocks, warnings


@contextmanager
def open_reader(path: Path | None) -> Iterator[ByteReader | WavReader]:
    """Open the file at `path`, or standard input for None, and parse its header if it is a WAV."""
    with open_source(path) as file:
        reader = ByteReader(file)
        yield WavReader(reader) if is_wav(reader) else reader


@contextmanager
def _open_decoder(
    path: Path | None, number: int | None, plan: DecodingPlan
) -> Iterator[tuple[int, Iterator[Samples], list[str], "Decoder | None"]]:
    with open_reader(path) as reader:
        if isinstance(reader, WavReader) and reader.format.is_linear_pcm and number in (None, 1):
            yield reader.format.rate, reader.read_blocks(), reader.warnings, None
            return
        from gainhmm.audio_io.reading.decoders import create_decoder
        from gainhmm.audio_io.reading.opening import open_media

        with open_media(reader) as media:
            (stream,) = media.select_audio_streams((number,) if number else None).values()
            decoder = create_decoder(media, stream, plan)
            yield decoder.audio_format.rate, decoder.read_blocks(), media.warnings, decoder


def _generate_rate_and_blocks(path: Path) -> Generator[Any, None, None]:
    """One generator for both, so that the file is closed however far the caller reads."""
    with prefix_errors_with_path(path), open_track(path, None) as (rate, blocks, warnings):
        yield rate
        yield from map(to_float32, blocks)
    _log_warnings(path, warnings)


def _log_warnings(path: Path, warnings: list[str]) -> None:
    for warning in warnings:
        _logger.warning("%s", escape_unprintable(f"{path}: {warning}"))
