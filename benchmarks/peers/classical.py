"""Peers with no neural network."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from benchmarks.peers.peer import Peer, Process
from benchmarks.sets import Audio

WEBRTC_LEVEL = 2  # of 0 to 3: up to 18 dB


def convert_to_int16(audio: Audio) -> np.ndarray:
    return np.rint(audio * 32768).clip(-32768, 32767).astype(np.int16)


@contextmanager
def _start_noisereduce(rate: int) -> Iterator[Process]:
    from noisereduce import reduce_noise

    yield lambda audio: reduce_noise(y=audio, sr=rate)


def _run_noisereduce_with_sample(audio: Audio, rate: int, sample: Audio) -> Audio:
    from noisereduce import reduce_noise

    return reduce_noise(y=audio, sr=rate, y_noise=sample, stationary=True)


@contextmanager
def _start_speexdsp(rate: int) -> Iterator[Process]:
    from speexdsp_ns import NoiseSuppression

    block = rate // 50
    state = NoiseSuppression.create(block, rate)

    def process(audio: Audio) -> Audio:
        output = b"".join(state.process(frame.tobytes()) for frame in convert_to_int16(audio).reshape(-1, block))
        return np.frombuffer(output, np.int16) / np.float32(32768)

    yield process


@contextmanager
def _start_logmmse(rate: int) -> Iterator[Process]:
    with np.errstate():  # the import makes NumPy raise on underflow; this puts the setting back
        from logmmse.base import _logmmse as estimate

    def process(audio: Audio) -> Audio:
        # It drops the last frame. The offset is what its own wrapper adds, so that silence is not divided by.
        padded = np.pad(audio.astype(np.float64), (0, rate // 25)) + np.finfo(np.float64).eps
        return estimate(padded, rate)[0][: len(audio)].astype(np.float32)

    yield process


def create_webrtc_suppressor(rate: int) -> Process:
    from pywebrtc_audio import NoiseSuppressor

    return NoiseSuppressor(rate, 1, WEBRTC_LEVEL).process


@contextmanager
def _start_webrtc(rate: int) -> Iterator[Process]:
    yield create_webrtc_suppressor(rate)


CLASSICAL = (
    Peer("noisereduce", "noisereduce", _start_noisereduce, with_sample=_run_noisereduce_with_sample),
    Peer("SpeexDSP", "speexdsp-ns", _start_speexdsp, delay_s=0.02),
    Peer("logmmse", "logmmse", _start_logmmse),
    Peer("WebRTC", "pywebrtc-audio", _start_webrtc, rate=16000, block_s=0.01, delay_s=0.006),
)
