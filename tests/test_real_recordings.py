import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from scipy import signal

from gainhmm.cli import main
from tests.signals import ONLINE_PRESETS


@pytest.mark.parametrize("preset", ONLINE_PRESETS)
def test_the_command_attenuates_pauses_and_preserves_aligned_speech(data, tmp_path, preset):
    result = CliRunner().invoke(main, ["denoise", str(data / "real"), "-o", str(tmp_path), "--preset", preset])
    assert result.exit_code == 0, result.output
    for path in (data / "real").iterdir():
        (before, rate), (after, new_rate) = soundfile.read(path), soundfile.read(tmp_path / path.name)
        assert (after.shape, new_rate) == (before.shape, rate)
        assert np.argmax(signal.correlate(after, before)) == len(before) - 1
        levels = [10 * np.log10(np.mean(x[: len(x) // 4800 * 4800].reshape(-1, 4800) ** 2, 1)) for x in (before, after)]
        quiet, loud = np.percentile(levels[0], [20, 90]) - np.percentile(levels[1], [20, 90])
        assert quiet > (10 if preset == "best" else 5) or (preset, path.stem) == (
            "fast",
            "door",
        )  # clatter needs the network
        assert loud < 4
