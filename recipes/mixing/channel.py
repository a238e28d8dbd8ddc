"""What happens to a mixture after the microphone. Each function takes and returns the noisy signal and the target."""

import io

import numpy as np
import soundfile
from scipy import ndimage

from recipes.mixing.signals import SignalGenerator, compute_stft, invert_stft

SignalPair = tuple[np.ndarray, np.ndarray]


def draw_band_limit(generator: SignalGenerator) -> np.ndarray | None:
    """Return the response of a line or a codec that both speech and noise pass through, or None."""
    rng, is_narrow = generator.rng, generator.rate <= 8000
    if generator.draw_bool(0.55 if is_narrow else 0.04):  # a telephone, whose handset also tilts the spectrum
        band = generator.make_band_pass(rng.uniform(120, 350), rng.uniform(3300, 3800), 5, 40)
        return band * generator.make_equalizer(1, rng.uniform(0, 3.5))
    if is_narrow or generator.draw_bool(0.65 if generator.rate > 20000 else 0.85):
        return None
    cutoff_hz = generator.draw_log_uniform(3700, 0.48 * generator.rate)
    return generator.make_band_pass(1, cutoff_hz, 4, generator.draw_item([30, 100, 300]))


def apply_gain_control(generator: SignalGenerator, noisy: np.ndarray, target: np.ndarray) -> SignalPair:
    """A compressor, which raises the noise in pauses, or an expander, which gates it."""
    power = ndimage.uniform_filter1d(noisy * noisy, generator.draw_length(0.03, 0.8)).clip(0) / np.mean(noisy * noisy)
    if generator.draw_bool(0.65):
        gain = (power + generator.draw_log_uniform(1e-3, 0.1)) ** np.float32(-generator.rng.uniform(0.15, 0.45))
    else:
        gain = (power / generator.draw_log_uniform(0.003, 0.3)).clip(0, 1) ** np.float32(generator.rng.uniform(0.5, 2))
    return noisy * gain, target * gain


def apply_noise_suppressor(generator: SignalGenerator, noisy: np.ndarray, target: np.ndarray) -> SignalPair:
    """Spectral subtraction, which leaves musical noise and a residue that follows the speech."""
    hop = generator.draw_item([128, 256]) * round(generator.rate / 15000)
    noisy_spectra, target_spectra = compute_stft(noisy, hop), compute_stft(target, hop)
    noise_power = np.mean(np.abs(noisy_spectra - target_spectra) ** 2, axis=0)
    power = ndimage.uniform_filter(np.abs(noisy_spectra) ** 2, generator.draw_item([1, 3, 5])).clip(1e-20)
    gain = (1 - generator.rng.uniform(0.7, 2.5) * noise_power / power).clip(generator.draw_log_uniform(0.05, 0.4))
    return invert_stft(noisy_spectra * gain, len(noisy)), invert_stft(target_spectra * gain, len(noisy))


def apply_clipping(generator: SignalGenerator, noisy: np.ndarray, target: np.ndarray) -> SignalPair:
    limit = np.float32(np.quantile(np.abs(noisy[::7]), 1 - generator.draw_log_uniform(1e-3, 0.04)) + 1e-9)
    return (noisy.clip(-limit, limit) if generator.draw_bool(0.7) else limit * np.tanh(noisy / limit)), target


def apply_codec(generator: SignalGenerator, noisy: np.ndarray, target: np.ndarray) -> SignalPair:
    """A round trip through one of the codecs that support the rate. libsndfile removes their delay."""
    codecs = [("WAV", "ULAW"), ("WAV", "IMA_ADPCM"), ("OGG", "VORBIS")]
    codecs += [("WAV", "GSM610"), ("WAV", "ALAW")] * (generator.rate == 8000)
    codecs += [("MP3", "MPEG_LAYER_III")] * (generator.rate in (16000, 44100, 48000))
    codecs += [("OGG", "OPUS")] * (generator.rate in (8000, 16000, 48000))
    container, subtype = generator.draw_item(codecs)
    level = {"OPUS": (0.88, 0.97), "VORBIS": (0.7, 1), "MPEG_LAYER_III": (0.5, 0.95)}.get(subtype)
    options = {"compression_level": generator.rng.uniform(*level)} if level else {}
    scale, file = np.float32(generator.rng.uniform(0.1, 0.8) / (np.abs(noisy).max() + 1e-9)), io.BytesIO()
    soundfile.write(file, noisy * scale, generator.rate, subtype, format=container, **options)
    file.seek(0)
    return soundfile.read(file, len(noisy), dtype="float32", fill_value=0)[0] / scale, target


def apply_mute(generator: SignalGenerator, noisy: np.ndarray, target: np.ndarray) -> SignalPair:
    start = generator.rng.integers(len(noisy))
    stop = start + generator.draw_length(0.02, 1.5)
    noisy[start:stop] = target[start:stop] = 0
    return noisy, target


# In the order of a real signal chain.
EFFECT_PROBABILITIES = {
    apply_clipping: 0.03,
    apply_noise_suppressor: 0.04,
    apply_gain_control: 0.08,
    apply_codec: 0.06,
    apply_mute: 0.02,
}
