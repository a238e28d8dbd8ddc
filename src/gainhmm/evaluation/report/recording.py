"""An audio file, probed so that the page's size can be planned before the page is built."""

import stat
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gainhmm.audio_io import read_blocks
from gainhmm.audio_io.sources import prefix_errors_with_path
from gainhmm.errors import GainHmmError
from gainhmm.paths import get_file_type
from gainhmm.samples import check_channels, check_rate, split_into_blocks

Samples = NDArray[np.float32]

# Past this, the audio no longer fits in a page at a bit rate worth hearing.
MAX_DURATION_HOURS = 4
# These bound the page's size. Beyond them, adjacent channels are mixed into groups.
MAX_GROUP_COUNT = 8
MAX_GROUP_HOURS = 8
# Decoders give blocks of a few milliseconds; gathering them trades memory for fewer calls.
BLOCK_S = 2.0


@dataclass(frozen=True)
class Recording:
    """A file, and the channels of it that a report shows."""

    path: Path
    rate: int
    frames: int
    channels: range  # the selected channels, from 0
    energies: tuple[float, ...]  # of every channel of the file
    peaks: tuple[float, ...]  # of every channel of the file
    sum_peak: float  # the peak of the sum of the channels' magnitudes, which no downmix exceeds

    @property
    def duration(self) -> float:
        return self.frames / self.rate

    @property
    def file_channel_count(self) -> int:
        return len(self.peaks)

    @property
    def peak(self) -> float:
        return max(self.peaks[index] for index in self.channels)

    @property
    def loudest_channel(self) -> int:
        return max(self.channels, key=self.energies.__getitem__)

    @property
    def channel_groups(self) -> list[range]:
        """The partition of `channels` into the signals that the page stores: one channel each, if they fit."""
        channel_count = len(self.channels)
        group_count = min(channel_count, MAX_GROUP_COUNT, int(MAX_GROUP_HOURS * 3600 / self.duration))
        boundaries = (index * channel_count // group_count for index in range(group_count + 1))
        return [self.channels[start:stop] for start, stop in pairwise(boundaries)]

    def select_channel(self, number: int) -> "Recording":
        """Return the recording with only the channel `number`, counted from 1."""
        if number not in range(1, self.file_channel_count + 1):
            raise GainHmmError(f"{self.path} has no channel {number}; choose from 1 to {self.file_channel_count}")
        return replace(self, channels=range(int(number) - 1, int(number)))

    def read_blocks(self) -> Iterator[Samples]:
        """Read the selected channels from the start, in blocks of (frames, channels)."""
        for block in split_into_blocks(
            limit_frames(self.frames, read_blocks(self.path)[1]), round(BLOCK_S * self.rate)
        ):
            yield np.ascontiguousarray(block[:, self.channels.start : self.channels.stop])


def probe_recording(path: Path) -> Recording:
    """Read and validate the whole file. All its channels are selected."""
    if get_file_type(path) == stat.S_IFIFO:
        raise GainHmmError(f"{path} is a pipe, and a report reads its input twice; save the audio to a file first")
    rate, blocks = read_blocks(path)
    frames, energies, peaks, sum_peak = 0, [], [], 0.0
    for block in split_into_blocks(_check_format(rate, blocks, path), round(BLOCK_S * rate)):
        _check_block(block, frames, rate, path)
        frames += len(block)
        magnitudes = np.abs(block.T, order="C", dtype=np.float64)
        energies.append(np.square(magnitudes).sum(axis=1))
        peaks.append(magnitudes.max(axis=1))
        sum_peak = max(sum_peak, float(magnitudes.sum(axis=0).max()))
    if not frames:
        raise GainHmmError(f"{path} contains no audio, so there is nothing to report")
    channel_energies, channel_peaks = tuple(np.sum(energies, axis=0).tolist()), tuple(np.max(peaks, axis=0).tolist())
    return Recording(path, rate, frames, range(len(channel_peaks)), channel_energies, channel_peaks, sum_peak)


def limit_frames(frames: int, blocks: Iterator[Samples]) -> Iterator[Samples]:
    """Reads no further, so a file that is still growing ends where it did, and a corrupt one is not warned of again."""
    for block in blocks:
        yield block[:frames]
        frames -= len(block)
        if frames <= 0:
            return


def _check_format(rate: int, blocks: Iterator[Samples], path: Path) -> Iterator[Samples]:
    """Runs before blocks are merged, since a merged block's size grows with the rate and the channel count."""
    for block in blocks:
        with prefix_errors_with_path(path):
            check_rate(rate)
            check_channels(block.shape[1])
        yield block


def _check_block(block: Samples, start: int, rate: int, path: Path) -> None:
    if start + len(block) > MAX_DURATION_HOURS * 3600 * rate:
        raise GainHmmError(
            f"{path} is longer than the {MAX_DURATION_HOURS} hours that a report holds; cut it into parts"
        )
    if not np.isfinite(block).all():
        frame = start + np.argwhere(~np.isfinite(block))[0, 0]
        raise GainHmmError(f"{path} has NaN or infinity at frame {frame} ({frame / rate:.3f} s); repair or cut it")
