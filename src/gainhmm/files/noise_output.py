"""Writing what the denoiser removed from a track to a file of its own."""

from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gainhmm.audio_io.atomic import OutputError, report_write_errors
from gainhmm.audio_io.formats import FORMATS, get_format_name
from gainhmm.audio_io.rewriting import rewrite
from gainhmm.audio_io.samples import Progress, Samples
from gainhmm.audio_io.writing.float_wav import FloatWavWriter
from gainhmm.errors import GainHmmError
from gainhmm.files.residual import ResidualObserver


class NoiseOutput:
    """Collects the residual in a temporary WAV beside `target`, and then converts it. Close it to delete that WAV."""

    def __init__(self, target: Path, progress: Progress) -> None:
        self._target, self._progress = target, progress
        self._resources = ExitStack()
        self._track: int | None = None
        self._warnings: list[str] = []

    def start_recording(self, track: int, rate: int, channel_count: int) -> ResidualObserver:
        """Return the observer for a track. It replaces an earlier recording of that track."""
        if self._track not in (None, track):
            raise GainHmmError("a noise output holds one audio track; choose one with --tracks")
        self.close()
        self._track, enter = track, self._resources.enter_context
        with report_write_errors(self._target):
            self._target.parent.mkdir(parents=True, exist_ok=True)
            self._path = Path(enter(TemporaryDirectory(prefix=".gainhmm-", dir=self._target.parent)), "noise.wav")
            self._writer = FloatWavWriter(enter(self._path.open("wb")), rate, channel_count)
        return self._write_block

    def write_target(self) -> None:
        with report_write_errors(self._target):
            self._writer.write_header()
        format = FORMATS[get_format_name(self._target.suffix)]
        try:
            warnings = rewrite(self._path, self._target, format, _IdentityFilter, tracks=None, progress=self._progress)
        except OutputError:
            raise
        except GainHmmError as error:
            raise OutputError(f"cannot write {self._target}: {error}") from error
        self._warnings = [f"in its noise output, {warning}" for warning in warnings]

    def get_warnings(self) -> list[str]:
        return self._warnings

    def close(self) -> None:
        with suppress(OSError):  # on a full disk, closing repeats the failure of the last write
            self._resources.close()

    def _write_block(self, denoised: Samples, removed: Samples) -> None:
        with report_write_errors(self._target):
            self._writer.write(removed)


class _IdentityFilter:
    def __init__(self, track: int, rate: int, channel_count: int) -> None:
        self._channel_count = channel_count

    def process(self, block: Samples) -> Samples:
        return block

    def flush(self) -> Samples:
        return np.zeros((0, self._channel_count), np.float32)
