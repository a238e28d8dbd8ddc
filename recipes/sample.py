"""Make docs/sample.flac: a synthetic voice in synthetic noise.

    pip install piper-tts huggingface_hub
    python -m recipes.sample

The voice is Piper's en_US-ljspeech-medium, which Bryce Beattie trained on the public-domain LJ Speech data set.
"""

from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

from recipes.sources import RATE

_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_TEXT = "The fan in this room never stops, and the lights hum all day. Can you still hear every word I say?"
_LEAD_IN_S, _TAIL_S = 0.7, 0.4
_SNR_DB = 8  # over the whole file
_PEAK = 0.7  # of full scale


def load_voice(name):
    """A voice of rhasspy/piper-voices on huggingface.co, as a function from text to audio."""
    onnxruntime.set_seed(0)  # the model draws its own noise
    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", name + suffix) for suffix in ("", ".json")))

    def speak(text):
        audio = np.concatenate([sentence.audio_float_array for sentence in voice.synthesize(text)])
        return soxr.resample(audio, voice.config.sample_rate, RATE)

    return speak


def make_room_noise(length, rng):
    """A fan whose level fluctuates, mains hum, and four clicks."""
    time, frequency = np.arange(length) / RATE, np.fft.rfftfreq(length, 1 / RATE)
    response = frequency / (frequency + 60) / (1 + frequency / 300) ** 0.8
    fan = np.fft.irfft(np.fft.rfft(rng.standard_normal(length)) * response, length)
    noise = fan / fan.std() * (1 + 0.15 * np.sin(2 * np.pi * 0.4 * time))
    for harmonic in range(1, 5):
        noise += 0.4 / harmonic * np.sin(2 * np.pi * (100 * harmonic * time + rng.random()))
    decay = np.exp(-time[: RATE // 50] / 0.002)
    for start in rng.integers(RATE, length - len(decay), 4):
        noise[start : start + len(decay)] += 5 * decay * rng.standard_normal(len(decay))
    return noise


def main():
    speech = np.pad(load_voice(_VOICE)(_TEXT), (round(_LEAD_IN_S * RATE), round(_TAIL_S * RATE)))
    noise = make_room_noise(len(speech), np.random.default_rng(0))
    mixture = speech + noise * (speech.std() / noise.std() * 10 ** (-_SNR_DB / 20))
    path = Path(__file__).parents[1] / "docs" / "sample.flac"
    soundfile.write(path, mixture * (_PEAK / np.abs(mixture).max()), RATE, subtype="PCM_16")


if __name__ == "__main__":
    main()
