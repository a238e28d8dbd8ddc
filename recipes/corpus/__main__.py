"""Build the training corpus from the sources in sources.toml. Repeat the command to resume."""

import argparse
import io
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr

from recipes.corpus.cleaning import clean_speech, measure_bandwidth
from recipes.corpus.manifest import Source, list_files, load_sources
from recipes.corpus.scores import render_scores
from recipes.corpus.shards import Recording, read_index, write_shards

_SEGMENT_S = 8.0  # the clips of one speaker are joined until they last this long
_MIN_DYNAMIC_RANGE_DB = 29.0  # with a higher floor, cleaning would distort the speech
_MIN_DECAY_DB = 13.0  # a slower decay is audible reverberation
_HELD_OUT_PERIOD = 12  # one speaker or recording in this many is held out, if the source has at least as many
_ROOM_S = 1.0


def decode_file(path: str, contents: bytes, rate: int) -> np.ndarray:
    """Return the first channel as float32 at `rate`."""
    if path.endswith(".g722"):
        with av.open(io.BytesIO(contents), format="g722") as container:
            samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode()])
        return soxr.resample(samples.astype(np.float32) / 32768, 16000, rate)
    audio, file_rate = soundfile.read(io.BytesIO(contents), dtype="float32", always_2d=True)
    return soxr.resample(audio[:, 0], file_rate, rate)


def join_clips(clips: Iterable[np.ndarray], source: Source) -> Iterator[np.ndarray]:
    """Yield up to `source.max_group_s` of audio. Speech is joined into segments of `_SEGMENT_S` or more."""
    remaining, pending = int(source.max_group_s * source.rate), []
    for clip in clips:
        pending.append(clip[:remaining])
        remaining -= len(pending[-1])
        if source.kind not in ("speech", "real") or sum(map(len, pending)) >= _SEGMENT_S * source.rate:
            yield np.concatenate(pending)
            pending = []
        if remaining <= 0:
            break
    if sum(map(len, pending)) > 2 * source.rate:
        yield np.concatenate(pending)


def prepare_audio(audio: np.ndarray, source: Source) -> np.ndarray:
    """Return what the mixer should draw from, which is empty if the audio is rejected."""
    if source.kind == "room":
        return audio[np.abs(audio).argmax() :][: int(_ROOM_S * source.rate)]
    if source.kind in ("speech", "vocal"):
        speech = clean_speech(audio, source.rate)
        is_clean = speech.dynamic_range_db >= _MIN_DYNAMIC_RANGE_DB and speech.decay_db >= _MIN_DECAY_DB
        return speech.audio[: len(audio) * is_clean]
    blocks = audio[: len(audio) // 512 * 512].reshape(-1, 512)
    return blocks[np.ptp(blocks, axis=1) > 1e-5].ravel()  # many clips are padded with digital silence


def read_groups(source: Source, files: dict[str, Callable[[], bytes]]) -> dict[str, Iterable[np.ndarray]]:
    """Return the clips of each speaker or recording. A sound font gives a recording for each random score."""
    if (first_path := next(iter(files))).endswith(".sf2"):
        return {str(index): [piece] for index, piece in enumerate(render_scores(files[first_path](), source.rate))}
    groups = defaultdict(list)
    for path in files:
        groups[re.fullmatch(source.pattern, path)[1]].append(path)
    for paths in groups.values() if source.rate > 16000 else ():  # the full-band sources are word lists, sorted by word
        paths.sort(key=lambda path: zlib.crc32(path.encode()))
    return {
        group: (decode_file(path, contents, source.rate) for path in paths if (contents := files[path]()))
        for group, paths in groups.items()
    }


def read_recordings(source: Source, files: dict[str, Callable[[], bytes]]) -> Iterator[tuple[Recording, np.ndarray]]:
    groups = read_groups(source, files)
    for group, clips in groups.items():
        can_hold_out = source.hold_out and len(groups) >= _HELD_OUT_PERIOD
        is_held_out = can_hold_out and zlib.crc32(group.encode()) % _HELD_OUT_PERIOD == 0
        for segment in join_clips(clips, source):
            audio = prepare_audio(segment, source) if np.ptp(segment) > 0 else segment[:0]
            if len(audio) >= 1024:
                bandwidth_hz = measure_bandwidth(audio, source.rate)
                yield Recording(source.name, group, is_held_out or source.kind == "real", bandwidth_hz), audio


def build_source(arguments: argparse.Namespace, source: Source) -> str:
    if not (arguments.output / f"{source.name}.json").exists():
        files = list_files(source, arguments.data, arguments.downloads)
        write_shards(arguments.output, source, read_recordings(source, files))
    recordings = read_index(arguments.output / f"{source.name}.json")
    hours = sum(each.sample_count for each in recordings) / source.rate / 3600
    return f"{source.name:16} {source.kind:7} {hours:5.2f} h {len({each.group for each in recordings}):5} groups"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="contains speech/train, noise/train")
    parser.add_argument("--downloads", type=Path, default=Path("runs/downloads"), help="clones, as OWNER/NAME")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as pool:
        for line in pool.map(partial(build_source, arguments), load_sources().values()):
            print(line, flush=True)


if __name__ == "__main__":
    main()
