import numpy as np
import pytest

import gainhmm
from gainhmm.paper import evrc, postprocess
from tests.paper.corpus import make_noise, make_sentence

pytestmark = pytest.mark.parametrize("method", [evrc, postprocess])
NOISY = (make_sentence(0) + make_noise(1.6))[:4000]


@pytest.mark.parametrize(("dtype", "full_scale"), [("float32", 1), ("int16", 2**15), (">i2", 2**15), ("int32", 2**31)])
def test_output_has_the_input_dtype_and_equal_values(method, dtype, full_scale):
    input_audio = (NOISY * full_scale).astype(dtype)
    input_audio.flags.writeable = False
    result = method(input_audio)
    assert result.dtype == input_audio.dtype
    assert result / full_scale == pytest.approx(method(input_audio.astype(float) / full_scale), abs=2**-15)


def test_channels_are_independent(method):
    result = method(np.stack([NOISY, np.zeros_like(NOISY)], axis=1))
    assert np.array_equal(result[:, 0], method(NOISY))
    assert not result[:, 1].any()


@pytest.mark.parametrize("shape", [(0,), (0, 2), (1,), (79, 1), (81,)])
def test_short_audio_keeps_its_shape(method, shape):
    result = method(np.full(shape, 0.1, np.float32))
    assert result.shape == shape
    assert np.isfinite(result).all()


def test_full_scale_integers_saturate(method):
    loud = (make_sentence(0).clip(-0.05, 0.05) * 20 * 32767).astype(np.int16)
    exact = method(loud / 32768) * 32768
    assert np.abs(exact).max() > 32768
    assert method(loud) == pytest.approx(exact.clip(-32768, 32767), abs=0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((NOISY, 16000), "Resample first"), ((np.array([0, np.nan]),), "Sample 1"), ((NOISY[None],), "transpose")],
)
def test_invalid_input_raises(method, arguments, message):
    with pytest.raises(gainhmm.GainHmmError, match=message):
        method(*arguments)
