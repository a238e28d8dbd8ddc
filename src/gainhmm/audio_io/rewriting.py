"""Copying a file with its audio processed: the entry point that joins `reading`, `metadata` and `writing`."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import BinaryIO

from gainhmm.audio_io.atomic import atomic_path, report_write_errors
from gainhmm.audio_io.formats import FORMATS, Format
from gainhmm.audio_io.reading.arrays import open_reader
from gainhmm.audio_io.reading.containers.wav import WavReader
from gainhmm.audio_io.samples import FilterFactory, Progress, TrackSelection
from gainhmm.audio_io.writing.passes import OutputTrack, Pass, run_passes
from gainhmm.audio_io.writing.replay import Replayer, run_replay_passes
from gainhmm.audio_io.writing.wav import rewrite_wav

_WRITE_BUFFER_BYTES = 1 << 17  # a short clip then takes one system call


def rewrite(
    source: Path | None,
    target: Path | None,
    format: Format,
    create_filter: FilterFactory,
    *,
    tracks: TrackSelection,
    progress: Progress,
    strip_metadata: bool = False,
    bit_rate: int | None = None,
    replayer: Replayer | None = None,
    before_commit: Callable[[], None] | None = None,
) -> list[str]:
    """Write `source` to `target` with the selected audio tracks filtered, and return the warnings.

    None is standard input or output. `create_filter` is called again for a track if the file needs another pass.

    Args:
        bit_rate: Of the filtered tracks, in bits per second.
        replayer: Supplies the samples to write, after the filters have run. `source` must then be a regular file.
        before_commit: Called when the output is complete. If it raises, `target` is not created or replaced.
    """
    with ExitStack() as resources:
        readers = [resources.enter_context(open_reader(source))]
        is_wav = isinstance(readers[0], WavReader)
        size = (readers[0].reader if isinstance(readers[0], WavReader) else readers[0]).size
        source_path = None if size is None else source
        # A WAV has one format throughout, so it goes to standard output as it is read.
        is_spooled = replayer is not None or (source_path is not None and not is_wav)
        path = resources.enter_context(atomic_path(target) if target else _open_stdout_path(is_spooled=is_spooled))

        def run(current_pass: Pass) -> list[str]:
            reader = readers.pop() if readers else resources.enter_context(open_reader(source))
            report = progress
            if replayer:  # the dry pass is the first half of the work
                offset = 0 if current_pass.is_dry else size or 0
                report = lambda position: progress((offset + position) // 2)  # noqa: E731
            is_one_track_wav = format is FORMATS["wav"] and tracks in (None, "all", (1,)) and not bit_rate
            if isinstance(reader, WavReader) and reader.format.is_linear_pcm and is_one_track_wav:
                _run_wav_pass(reader, path, current_pass, report, strip_metadata=strip_metadata)
                return reader.warnings

            from gainhmm.audio_io.reading.opening import open_media
            from gainhmm.audio_io.writing.remuxing import RemuxJob, remux

            job = RemuxJob(source_path, path, format, tracks, strip_metadata, report, bit_rate)
            with open_media(reader) as media:
                remux(media, job, current_pass)
            return media.warnings

        if replayer and path:
            warnings = run_replay_passes(run, create_filter, replayer, path)
        else:
            warnings = run_passes(run, create_filter, is_repeatable=source_path is not None and path is not None)
        if before_commit:
            before_commit()
        return warnings


def _run_wav_pass(
    wav: WavReader, path: Path | None, current_pass: Pass, progress: Progress, *, strip_metadata: bool
) -> None:
    sample_format = wav.format.sample_format
    processor = current_pass.create_processor(1, wav.format.audio_format, sample_format, is_lossy=False)
    if current_pass.is_dry:
        current_pass.outputs[1] = OutputTrack(1, wav.format.layout, "pcm", 0, is_exact=sample_format.bit_count >= 16)
        for block in wav.read_blocks():
            processor.process(block)
            progress(wav.reader.position)
        processor.flush()
        return
    with path.open("wb", _WRITE_BUFFER_BYTES) if path else _open_stdout() as file:
        rewrite_wav(wav, file, processor, progress, is_seekable=bool(path), strip_metadata=strip_metadata)


@contextmanager
def _open_stdout_path(*, is_spooled: bool) -> Iterator[Path | None]:
    """Yield None for standard output itself, or if it `is_spooled`, a path that is copied there when it is complete."""
    if not is_spooled:
        with report_write_errors("standard output"):
            yield None
    else:
        with report_write_errors(f"a temporary file in {gettempdir()}"), TemporaryDirectory(prefix="gainhmm-") as name:
            yield Path(name, "output")
            with report_write_errors("standard output"), Path(name, "output").open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
                sys.stdout.buffer.flush()


@contextmanager
def _open_stdout() -> Iterator[BinaryIO]:
    yield sys.stdout.buffer
    sys.stdout.buffer.flush()
