"""Recording a job's denoised tracks, and replaying them leveled and normalized."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

import numpy as np

from gainhmm.audio_io.sample_queue import SampleQueue
from gainhmm.audio_io.samples import Filter, Samples
from gainhmm.audio_io.writing.passes import OutputTrack
from gainhmm.audio_io.writing.replay import TrackOpener
from gainhmm.errors import GainHmmError
from gainhmm.mastering.leveler import Leveler
from gainhmm.mastering.recording import Recording
from gainhmm.mastering.track import MasteredTrack

_LENGTH_CHANGED_MESSAGE = "its length changed while it was being read"


class MasteringReplayer:
    """Implements `Replayer`. Close it to delete its temporary files.

    Args:
        get_hold_ranges: From a recorded track's number to its ranges: see `Leveler.compute_gains`.
        directory: For the temporary files; None is the system's.
        on_block: See `MasteredTrack`.
    """

    def __init__(
        self,
        *,
        has_leveler: bool,
        target_lufs: float | None,
        get_hold_ranges: Callable[[int], Sequence[tuple[float, float]]],
        directory: Path | None,
        on_block: Callable[[], None],
    ) -> None:
        self._has_leveler, self._target_lufs, self._get_hold_ranges = has_leveler, target_lufs, get_hold_ranges
        self._directory, self._on_block = directory, on_block
        self._files = ExitStack()
        self._recordings: dict[int, Recording] = {}
        self._levelers: dict[int, Leveler] = {}
        self._tracks: dict[int, MasteredTrack] = {}

    def start_recording(self, track: int, rate: int, channel_count: int) -> Callable[[Samples, Samples], None]:
        """Return a function that takes the track's denoised and removed blocks. It replaces an earlier recording."""
        recording = self._recordings[track] = Recording(rate, channel_count, self._open_file(), self._open_file())
        leveler = self._levelers[track] = Leveler(rate)

        def record_block(denoised: Samples, removed: Samples) -> None:
            recording.write(denoised)
            if self._has_leveler:
                leveler.add_block(denoised, removed)

        return record_block

    def prepare_track(self, track: int, output: OutputTrack) -> None:
        recording = self._recordings[track]
        recording.finish()
        gains = self._levelers.pop(track).compute_gains(self._get_hold_ranges(track))  # 0 dB without blocks
        self._tracks[track] = MasteredTrack(recording, gains, self._target_lufs, output, self._on_block)

    def create_filter(self, track: int, rate: int, channel_count: int) -> Filter:
        return _ReplayFilter(self._tracks[track].read_blocks(), channel_count)

    def revise_track(self, track: int, open_output: TrackOpener) -> bool:
        return self._tracks[track].revise(open_output)

    def get_warnings(self) -> list[str]:
        return [warning for track in self._tracks.values() for warning in track.get_warnings()]

    def close(self) -> None:
        with suppress(OSError):  # on a full disk, closing repeats the failure of the last write
            self._files.close()

    def _open_file(self) -> BinaryIO:
        return self._files.enter_context(TemporaryFile(prefix=".gainhmm-", dir=self._directory))


class _ReplayFilter:
    """Replaces each block with as many frames from `blocks`."""

    def __init__(self, blocks: Iterator[Samples], channel_count: int) -> None:
        self._blocks, self._queue = blocks, SampleQueue()
        self._empty_block = np.zeros((0, channel_count), np.float32)

    def process(self, block: Samples) -> Samples:
        while self._queue.frame_count < len(block):
            if (replayed := next(self._blocks, None)) is None:
                raise GainHmmError(_LENGTH_CHANGED_MESSAGE)
            self._queue.append(replayed)
        return self._queue.pop(len(block)) if len(block) else self._empty_block

    def flush(self) -> Samples:
        if self._queue.frame_count or any(map(len, self._blocks)):
            raise GainHmmError(_LENGTH_CHANGED_MESSAGE)
        return self._empty_block
