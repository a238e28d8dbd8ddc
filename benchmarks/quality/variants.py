"""`fast` with one part switched off, to show what that part is worth.

The regression depends on the parts that it was trained with, so each variant has weights that were trained without it.
All were trained on the smaller corpus of release 0.1.0, so the first variant is their baseline.
"""

from dataclasses import replace
from pathlib import Path

import gainhmm
from gainhmm.presets import replace_engine

_FAST = gainhmm.PRESETS["fast"]


def _load_variant(name: str, preset: gainhmm.Preset) -> gainhmm.Preset:
    return replace_engine(preset, weights=str(Path(__file__).with_name("weights") / f"fast-{name}.npz"))


VARIANTS = {
    "fast with every part": _load_variant("complete", _FAST),
    "fast without the HMM": _load_variant("no-hmm", replace_engine(_FAST, speech_hmm=False)),
    "fast with rigid gains": _load_variant("rigid-gains", replace(_FAST, speech_gain="rigid", noise_gain="rigid")),
    "fast without adaptation": _load_variant("no-adaptation", replace(_FAST, adaptation="none")),
    "fast without the regression": replace_engine(_FAST, weights=None),
}
