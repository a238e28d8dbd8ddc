"""The leveler: one gain for all channels, which brings every speaker to the same level.

It sees the whole track, so the gain changes between two turns instead of after the second has begun. A turn is a run of
speech frames of about one level, with its pauses left out, and has one gain.
"""

from array import array
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gainhmm.audio_io.sample_queue import SampleQueue
from gainhmm.audio_io.samples import Samples

_FRAME_S = 0.05
_MIN_POWER = 1e-20

# A speech frame passes all of these tests. Lower thresholds find speech in more noise, and more noise too.
_MIN_KEPT_DB = -3.0  # the denoised power over the removed power
_MIN_ABOVE_FLOOR_DB = 10.0  # over the quietest frame in the `_CONTEXT_S` on each side, since speech is modulated
_MAX_BELOW_PEAK_DB = 20.0  # under the loudest frame within `_SYLLABLES_S`, which excludes breaths and reverberation
_MAX_BELOW_TRACK_DB = 35.0  # under the track's loud frames
_LOUD_PERCENTILE = 95
_MIN_SPEECH_FRACTION = 0.25  # of the frames within `_CONTEXT_S`, which excludes isolated clicks
_CONTEXT_S = 2.0

_SYLLABLES_S = 0.6  # contains the peak of a syllable
# A turn gets its own gain if its difference in level, times its seconds of speech, exceeds the cost of a change at
# each end. Lower costs follow shorter turns, and flatten one speaker's emphasis too.
_PAUSE_CHANGE_COST_DB_S = 3.5
_CHANGE_COST_DB_S = 7.0
_MIN_PAUSE_S = 0.25
_MAX_EMPHASIS_DB = 12.0  # by how much the syllables of a shorter, louder turn may exceed the target
_MAX_GAIN_DB = 24.0
_MIN_NOISE_DISTANCE_DB = 42.0  # under the speech, in a pause; more makes the noise vary between speech and pauses

_GUARD_S = 0.5  # the lower of two gains extends by half of this, over the weak edges of the louder speaker's words
_RAMP_S = 0.3

Levels = NDArray[np.float64]  # one value for each frame


class Leveler:
    """Collects the power of each frame of a track, and then computes the gains."""

    def __init__(self, rate: int) -> None:
        self._frame_length = round(rate * _FRAME_S)
        self._frame_s = self._frame_length / rate
        self._queues = SampleQueue(), SampleQueue()
        self._powers = array("d"), array("d")

    def add_block(self, denoised: Samples, removed: Samples) -> None:
        """Take the denoiser's next output, and the difference between its input and that output."""
        for block, queue, powers in zip((denoised, removed), self._queues, self._powers, strict=True):
            queue.append(block)
            if frame_count := queue.frame_count // self._frame_length:
                channels = np.ascontiguousarray(queue.pop(frame_count * self._frame_length).T)
                frames = channels.reshape(len(channels), frame_count, self._frame_length)
                powers.extend(frames.var(axis=2).sum(axis=0).tolist())  # the variance ignores a DC offset

    def compute_gains(self, hold_ranges: Iterable[tuple[float, float]]) -> tuple[Levels, Levels]:
        """Return each frame's center in seconds, and its gain in dB. There is at least one frame.

        Args:
            hold_ranges: (start, end) in seconds. Their audio does not count as speech, and each has a constant gain.
        """
        level_db, removed_db = (_convert_to_db(np.asarray(powers or [0.0])) for powers in self._powers)
        times_s = (np.arange(len(level_db)) + 0.5) * self._frame_s
        margin_s = self._frame_s  # so that the interpolation between frames lies outside the range
        holds = [slice(*np.searchsorted(times_s, (start - margin_s, end + margin_s))) for start, end in hold_ranges]
        holds = [hold for hold in holds if hold.start < hold.stop]
        is_held = np.zeros(len(level_db), bool)
        for hold in holds:
            is_held[hold] = True
        speech_indices = _detect_speech(level_db, removed_db, is_held)
        if not len(speech_indices):
            return times_s, np.zeros(len(level_db))
        target_db = _average_db(level_db[speech_indices])
        speech_gains_db = _compute_speech_gains(level_db, speech_indices, target_db)
        gains_db = speech_gains_db[_assign_speech_frames(speech_indices, len(level_db))]
        # The gain that is held from a quiet speaker must raise neither music above the speech nor noise near it.
        hold_gains_db = [_limit_boost(gains_db[hold.start], target_db - _average_db(level_db[hold])) for hold in holds]
        for pause in _find_pauses(is_held, speech_indices):
            headroom_db = target_db - _MIN_NOISE_DISTANCE_DB - float(np.median(level_db[pause]))
            gains_db[pause] = _limit_boost(gains_db[pause.start], headroom_db)
        gains_db = _reduce_windows(np.mean, _reduce_windows(np.min, gains_db, _GUARD_S), _RAMP_S)
        for hold, gain_db in zip(holds, hold_gains_db, strict=True):
            gains_db[hold] = gain_db
        return times_s, gains_db


def _detect_speech(level_db: Levels, removed_db: Levels, is_held: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return the indices of the speech frames."""
    radius = round(_CONTEXT_S / _FRAME_S / 2)
    minima_db = np.pad(_reduce_windows(np.min, level_db, _CONTEXT_S), radius, "edge")
    floor_db = np.maximum(minima_db[: -2 * radius], minima_db[2 * radius :])
    is_speech = (
        ~is_held
        & (level_db > removed_db + _MIN_KEPT_DB)
        & (level_db > floor_db + _MIN_ABOVE_FLOOR_DB)
        & (level_db > _reduce_windows(np.max, level_db, _SYLLABLES_S) - _MAX_BELOW_PEAK_DB)
    )
    if is_speech.any():
        is_speech &= level_db > np.percentile(level_db[is_speech], _LOUD_PERCENTILE) - _MAX_BELOW_TRACK_DB
    return np.flatnonzero(is_speech & (_reduce_windows(np.mean, is_speech, _CONTEXT_S) >= _MIN_SPEECH_FRACTION))


def _compute_speech_gains(level_db: Levels, speech_indices: NDArray[np.intp], target_db: float) -> Levels:
    """Return each speech frame's gain in dB, which brings the mean power of its turn to `target_db`."""
    speech_db = level_db[speech_indices]
    # A morphological closing: it follows the peaks of the syllables, and does not blur a step between two speakers.
    peak_db = _reduce_windows(np.min, _reduce_windows(np.max, speech_db, _SYLLABLES_S), _SYLLABLES_S)
    pauses_s = np.diff(speech_indices, prepend=speech_indices[0]) * _FRAME_S  # before each frame
    costs = np.where(pauses_s > _MIN_PAUSE_S, _PAUSE_CHANGE_COST_DB_S, _CHANGE_COST_DB_S) / _FRAME_S
    changes = _find_level_changes(peak_db, costs)
    turns = np.split(speech_db, _move_changes_to_pauses(changes, speech_db, pauses_s))
    turn_db = np.repeat([_average_db(turn) for turn in turns], [len(turn) for turn in turns])
    return np.clip(target_db - np.maximum(turn_db, peak_db - _MAX_EMPHASIS_DB), -_MAX_GAIN_DB, _MAX_GAIN_DB)


def _find_level_changes(level_db: Levels, change_costs: Levels) -> list[int]:
    """Return the indices at which the best piecewise constant fit to `level_db` changes, by the Viterbi algorithm.

    The fit minimizes the absolute error plus `change_costs` at those indices. Its levels are on a 1 dB grid.
    """
    states_db = np.arange(level_db.min(), level_db.max() + 1)
    costs, starts = np.zeros(len(states_db)), np.zeros(len(states_db), int)  # of the best path that ends in each state
    best_starts, best_cost = np.empty(len(level_db), int), 0.0  # of the last piece of the best path up to each frame
    for index, (frame_db, change_cost) in enumerate(zip(level_db, change_costs, strict=True)):
        is_changed = costs > best_cost + change_cost
        costs[is_changed], starts[is_changed] = best_cost + change_cost, index
        costs += np.abs(states_db - frame_db)
        best_state = costs.argmin()
        best_starts[index], best_cost = starts[best_state], costs[best_state]
    indices = [len(level_db)]
    while start := int(best_starts[indices[-1] - 1]):
        indices.append(start)
    return indices[:0:-1]


def _move_changes_to_pauses(changes: list[int], speech_db: Levels, pauses_s: Levels) -> list[int]:
    """Extend the louder turn at each change to a long pause nearby.

    A loud speaker's last breath has the level of a quiet speaker. Its gain must not be raised and held in that pause.
    """
    levels_db, radius = [_average_db(turn) for turn in np.split(speech_db, changes)], round(_SYLLABLES_S / _FRAME_S)
    moved_changes = set()
    for change, (before_db, after_db) in zip(changes, pairwise(levels_db), strict=True):
        start = change if before_db > after_db else max(change - radius, 0)
        longest = start + int(pauses_s[start : start + radius + 1].argmax())
        moved_changes.add(longest if pauses_s[longest] > 2 * _GUARD_S else change)
    return sorted(moved_changes)


def _assign_speech_frames(speech_indices: NDArray[np.intp], frame_count: int) -> NDArray[np.intp]:
    """Return, for each frame, which speech frame's gain it takes: the previous one's, until the next is near."""
    frame_indices = np.arange(frame_count)
    following = np.searchsorted(speech_indices, frame_indices).clip(max=len(speech_indices) - 1)
    is_near = (speech_indices[following] - frame_indices) * _FRAME_S <= _GUARD_S
    return np.where(is_near, following, np.maximum(following - 1, 0))


def _find_pauses(is_held: NDArray[np.bool_], speech_indices: NDArray[np.intp]) -> list[slice]:
    """Return the runs of frames that are not held, and are over `_GUARD_S` from any speech."""
    is_speech = np.zeros(len(is_held), bool)
    is_speech[speech_indices] = True
    is_pause = ~is_held & (_reduce_windows(np.max, is_speech, 2 * _GUARD_S) == 0)
    edges = np.flatnonzero(np.diff(is_pause, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2)]


def _limit_boost(gain_db: float, headroom_db: float) -> float:
    """Return `gain_db`, reduced to `headroom_db` but not into an attenuation."""
    return min(gain_db, max(headroom_db, 0))


def _reduce_windows(reduce: Callable[..., Any], values: NDArray[Any], window_s: float) -> Levels:
    """Apply `reduce` to the window that is centered on each frame."""
    radius = round(window_s / _FRAME_S / 2)
    windows = sliding_window_view(np.pad(values, radius, "reflect"), 2 * radius + 1)
    return np.asarray(reduce(windows, axis=1))


def _average_db(level_db: Levels) -> float:
    """Return the level of the mean power."""
    return float(_convert_to_db(np.mean(10 ** (level_db / 10))))


def _convert_to_db(power: Any) -> Levels:
    return 10 * np.log10(np.maximum(power, _MIN_POWER))
