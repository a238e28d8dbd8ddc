"""Random access to the recordings of a built corpus."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recipes.corpus.manifest import load_sources
from recipes.corpus.shards import Recording, decode_shard, read_index

_FULL_BAND_HZ = 10_000
_MIN_AMBIENCE_S = 2.5  # a shorter noise is used as an event
_MIN_PIECE_S = 20.0  # shorter music includes single notes, which sound like a machine when they are looped
_MIN_BED_S = 8.0  # a noise at least this long is continuous enough to be a background


@dataclass(frozen=True)
class Clip:
    samples: np.ndarray  # int16, mapped from the decoded shard
    rate: int
    recording: Recording


class Pool:
    """Draws a source by its weight, and then a clip with a probability that grows as `duration ** exponent`."""

    def __init__(self, clips: list[Clip], exponent: float = 0.5) -> None:
        self.clips = clips
        sources = np.array([clip.recording.source for clip in clips])
        weights = np.array([len(clip.samples) for clip in clips], float) ** exponent
        for name in set(sources):
            weights[sources == name] *= load_sources()[name].weight / weights[sources == name].sum()
        self._cumulative_weights = np.cumsum(weights)

    def draw_clip(self, rng: np.random.Generator) -> Clip:
        return self.clips[np.searchsorted(self._cumulative_weights, rng.random() * self._cumulative_weights[-1])]


class Corpus:
    """The training or the held-out side of the corpus in `directory`."""

    def __init__(self, directory: Path, *, is_held_out: bool) -> None:
        recordings = [each for path in sorted(directory.glob("*.json")) for each in read_index(path)]
        paths = {each.shard: directory / each.shard for each in recordings}
        with ThreadPoolExecutor() as pool:
            list(pool.map(decode_shard, paths.values()))
        shards = {name: np.asarray(np.load(path.with_suffix(".npy"), mmap_mode="r")) for name, path in paths.items()}

        clips, self._groups = defaultdict(list), defaultdict(list)
        for each in recordings:
            if each.is_held_out == is_held_out:
                source = load_sources()[each.source]
                clip = Clip(shards[each.shard][each.start : each.start + each.sample_count], source.rate, each)
                clips[source.kind].append(clip)
                self._groups[each.source, each.group].append(clip)
        self.speech = Pool(clips["speech"], 1)
        self.full_band_speech = Pool([each for each in clips["speech"] if each.recording.bandwidth_hz > _FULL_BAND_HZ])
        self.ambiences = Pool([each for each in clips["noise"] if len(each.samples) >= _MIN_AMBIENCE_S * each.rate])
        self.beds = Pool([each for each in clips["noise"] if len(each.samples) >= _MIN_BED_S * each.rate])
        self.events = Pool([each for each in clips["noise"] if len(each.samples) < _MIN_AMBIENCE_S * each.rate], 0)
        self.vocals, self.crowds, self.music = Pool(clips["vocal"]), Pool(clips["crowd"]), Pool(clips["music"])
        self.intros = Pool(
            clips["intro"] + [each for each in clips["music"] if len(each.samples) >= _MIN_PIECE_S * each.rate]
        )
        self.rooms, self.real_recordings = Pool(clips["room"], 0), clips["real"]

    def get_group(self, clip: Clip) -> list[Clip]:
        """Return all clips of the speaker or recording of `clip`."""
        return self._groups[clip.recording.source, clip.recording.group]
