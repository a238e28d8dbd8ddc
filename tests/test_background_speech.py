"""`suppress_background_speech`."""

import numpy as np
import pytest

import gainhmm
from benchmarks.background_speech import DISTANCES_DB, create_system, make_scenes, measure_changes
from benchmarks.systems import OURS


@pytest.mark.parametrize("preset", ["live", "best"])
@pytest.mark.parametrize("distance_db", DISTANCES_DB)
def test_a_background_speaker_falls_by_20_db_and_the_caller_stays(data, preset, distance_db):
    changes = [measure_changes(create_system(preset), scene) for scene in make_scenes(data, distance_db)]
    background_db, *caller_db = np.mean(changes, axis=0)
    assert background_db < -20
    assert caller_db == pytest.approx([0, 0], abs=1.5)


@pytest.mark.parametrize("preset", ["live", "best"])
def test_a_quiet_second_speaker_stays_by_default(data, preset):
    assert np.mean([measure_changes(OURS[preset], scene).background for scene in make_scenes(data, 15)]) > -3


def test_a_preset_without_a_network_names_those_with_one():
    with pytest.raises(gainhmm.GainHmmError, match=r"suppress_background_speech\. Use 'live' or 'best'"):
        gainhmm.denoise(np.zeros(100), 16000, preset="fast", suppress_background_speech=True)


@pytest.mark.parametrize("name", ["suppress_background_speech", "preserve_music"])
def test_a_flag_that_is_not_a_boolean_raises(name):
    with pytest.raises(gainhmm.GainHmmError, match=f"{name} must be True or False, not 'no'"):
        gainhmm.denoise(np.zeros(100), 16000, **{name: "no"})
