"""The corpus on disk. A source has an index, `NAME.json`, and shards that each contain many recordings end to end.

Shards are Opus, so that the corpus is small enough to copy to a rented GPU; impulse responses are FLAC. A reader
decodes each shard once, into a 16-bit `.npy` file that all processes map.
"""

import json
from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np
import soundfile

from recipes.corpus.manifest import Source

_SHARD_S = 1800
_BITRATES_BPS = {16000: 40_000, 48000: 64_000}
_RMS = 0.08


@dataclass(frozen=True)
class Recording:
    source: str
    group: str  # the speaker, or the recording that this was cut from
    is_held_out: bool
    bandwidth_hz: float
    shard: str = ""  # the file's name
    start: int = 0  # in samples, within the shard
    sample_count: int = 0


def write_shards(directory: Path, source: Source, recordings: Iterable[tuple[Recording, np.ndarray]]) -> None:
    index: list[Recording] = []
    suffix = "flac" if source.kind == "room" else "opus"
    gap = np.zeros(source.rate // 25, np.float32)  # keeps the codec from smearing one recording into the next

    def assign_shards() -> Iterable[tuple[str, np.ndarray]]:
        number = start = 0
        for recording, audio in recordings:
            if start > _SHARD_S * source.rate:
                number, start = number + 1, 0
            shard = f"{source.name}-{number:02d}.{suffix}"
            index.append(replace(recording, shard=shard, start=start, sample_count=len(audio)))
            start += len(audio) + len(gap)
            yield shard, np.concatenate([audio * min(_RMS / audio.std(), 0.85 / np.abs(audio).max()), gap])

    for shard, members in groupby(assign_shards(), key=lambda member: member[0]):
        audio = np.concatenate([audio for _, audio in members], dtype=np.float32)
        if suffix == "flac":
            soundfile.write(directory / shard, audio, source.rate)
        else:
            _write_opus(directory / shard, audio, source.rate)
    (directory / f"{source.name}.json").write_text(json.dumps([astuple(each) for each in index]))


def _write_opus(path: Path, audio: np.ndarray, rate: int) -> None:
    """`lowdelay` selects the transform codec, which has no high-pass filter and no model of speech."""
    import av

    with av.open(path, "w") as container:
        options = {"application": "lowdelay", "compression_level": "2", "frame_duration": "60"}
        stream = container.add_stream("libopus", rate, options, layout="mono", bit_rate=_BITRATES_BPS[rate])
        for start in range(0, len(audio), 6 * rate):
            frame = av.AudioFrame.from_ndarray(audio[None, start : start + 6 * rate], "flt", "mono")
            frame.rate, frame.pts = rate, start
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def read_index(path: Path) -> list[Recording]:
    return [Recording(*row) for row in json.loads(path.read_text())]


def decode_shard(path: Path) -> None:
    """Write the `.npy` file beside the shard, unless it exists."""
    if not path.with_suffix(".npy").exists():
        audio = soundfile.read(path, dtype="float32")[0]
        with path.with_suffix(".partial").open("wb") as file:
            np.save(file, (audio.clip(-1, 1) * 32767).round().astype(np.int16))
        path.with_suffix(".partial").rename(path.with_suffix(".npy"))
