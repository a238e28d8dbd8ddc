"""The numbers that the page's scripts draw."""

import base64
import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gainhmm.evaluation.report.analysis import Analysis
from gainhmm.evaluation.report.spectrogram import (
    MAX_COLUMNS,
    MEL_KNEE_HZ,
    ROWS,
    SILENCE_POWER,
    Spectrogram,
    to_decibels,
)
from gainhmm.frame_statistics import Tracks

# The color scale. A wider range shows fainter noise, with less contrast in the speech.
RANGE_DB = 70
# The scale's top is this percentile of the original's non-silent cells, so that one click does not darken the plot.
TOP_PERCENTILE = 99.9


def build_plot_data(analysis: Analysis) -> dict[str, Any]:
    """Return the spectrograms of each version and channel group, and the tracks of each entry of the selector."""
    originals = analysis.spectrograms["original"]
    top_levels_db = [
        float(np.percentile(to_decibels(power), TOP_PERCENTILE))
        for original in originals
        if (power := original.power[original.power > SILENCE_POWER]).size
    ]
    bottom_db = 5 * math.ceil(max(top_levels_db, default=0) / 5) - RANGE_DB
    return {
        "duration": analysis.recording.duration,
        "spectrum": {
            "rows": ROWS,
            "step": originals[0].column_s,
            "topHz": originals[0].top_hz,
            "kneeHz": MEL_KNEE_HZ,
            "bottomDb": bottom_db,
            "rangeDb": RANGE_DB,
        },
        "cells": {
            name: [_encode_cells(spectrogram, bottom_db) for spectrogram in spectrograms]
            for name, spectrograms in analysis.spectrograms.items()
        },
        "tracks": [_encode_tracks(statistics.tracks) for statistics in analysis.statistics],
    }


def _encode_cells(spectrogram: Spectrogram, bottom_db: int) -> str:
    """Return deflated bytes in base64, column by column. Each is whole dB above `bottom_db`, or 0 for silence."""
    cells = np.clip(np.round(to_decibels(spectrogram.power) - bottom_db), 0, 255).astype(np.uint8)
    cells[spectrogram.power <= SILENCE_POWER] = 0
    return base64.b64encode(zlib.compress(cells.tobytes(), 1)).decode()


def _encode_tracks(tracks: Tracks) -> dict[str, list[float]]:
    return {
        "time": _pool_values(tracks.time, 3),
        "noise": _pool_values(tracks.noise_level, 1),
        "speech": _pool_values(tracks.speech_level, 1),
        "probability": _pool_values(tracks.speech_probability, 2),
    }


def _pool_values(values: NDArray[np.floating], decimals: int) -> list[float]:
    """The means of runs of values, as few to a run as leaves at most `MAX_COLUMNS`."""
    runs = np.arange(len(values)) // max(1, math.ceil(len(values) / MAX_COLUMNS))
    return (np.bincount(runs, values) / np.bincount(runs)).round(decimals).tolist()
