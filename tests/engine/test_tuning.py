from dataclasses import fields, replace

import numpy as np
import pytest

import gainhmm
from gainhmm.engine import builder
from gainhmm.paper import reference
from gainhmm.presets import replace_tuning
from tests.known_models import NOISE
from tests.signals import RATE, make_noisy_syllables

NOISY = make_noisy_syllables(2)
PAPER, FAST = gainhmm.PRESETS["paper"], gainhmm.PRESETS["fast"]


def denoise_and_track(preset):
    options = {"preset": preset, "noise": None if preset.noise_source == "minimum statistics" else NOISE}
    return np.r_[gainhmm.denoise(NOISY, RATE, **options), gainhmm.track(NOISY, RATE, **options).speech_probability]


@pytest.mark.parametrize(
    "preset",
    [
        PAPER,
        replace(PAPER, noise_source="minimum statistics"),
        *(reference(x, speech_level_db=-26) for x in "ABC"),
        FAST,
    ],
)
def test_default_tuning_affects_only_online_presets(preset, monkeypatch):
    expected = denoise_and_track(preset)
    monkeypatch.setattr(builder, "DEFAULT_TUNING", {name: 1.3 * x for name, x in builder.DEFAULT_TUNING.items()})
    result = denoise_and_track(replace(preset, name="retuned"))  # the new name bypasses the cache of engines
    assert np.array_equal(result, expected) == (preset is not FAST)


def test_tuned_constants_have_unique_names():
    assert sum(len(fields(each)) for each in builder._TUNING_TYPES) == len(builder.DEFAULT_TUNING)


def test_preset_overrides_a_constant_by_name():
    retuned = replace_tuning(FAST, tracker_s=0.5)
    assert builder.get_tuning(retuned) == builder.get_tuning(FAST) | {"tracker_s": 0.5}
    assert not np.array_equal(denoise_and_track(retuned), denoise_and_track(FAST))
    with pytest.raises(gainhmm.GainHmmError, match="no_such_constant"):
        denoise_and_track(replace_tuning(FAST, no_such_constant=1))
