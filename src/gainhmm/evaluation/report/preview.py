"""Audio for the player: mono Opus in WebM, in segments that a browser decodes on demand."""

import io
import math
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from typing import Any

import av
import numpy as np
import soxr

from gainhmm.evaluation.report.recording import Recording, Samples

OPUS_HZ = 48000
PACKET_MS = 60
PACKET_FRAME_COUNT = OPUS_HZ * PACKET_MS // 1000
# Longer segments have less overhead, and delay playback after a seek.
SEGMENT_PACKET_COUNT = 160
# A segment repeats this many earlier packets, during which the decoder's state converges.
PRE_ROLL_PACKET_COUNT = 4
# For all channels of each of the three versions. More sounds better in a long recording, and opens more slowly.
BUDGET_BYTES = 10_800_000
BIT_RATE_RANGE = (12_000, 128_000)
# From 0 to 10. Encoding is most of a report's time, and the higher levels gain little at a given bit rate.
OPUS_COMPLEXITY = 2
# Browsers clip at 1, and a very quiet recording would be inaudible, so its peak is moved into this range.
PEAK_RANGE = (0.1, 0.9)


def choose_bit_rate(recording: Recording) -> int:
    """Return the bit rate of each channel group."""
    return int(np.clip(8 * BUDGET_BYTES / recording.duration / len(recording.channel_groups), *BIT_RATE_RANGE))


def build_audio_data(recording: Recording) -> dict[str, Any]:
    """Return the parameters of the page's player."""
    return {
        "sampleRate": OPUS_HZ,
        "frameCount": _count_frames(recording),
        "segmentFrameCount": SEGMENT_PACKET_COUNT * PACKET_FRAME_COUNT,
        "preRollFrameCount": PRE_ROLL_PACKET_COUNT * PACKET_FRAME_COUNT,
        "groupCount": len(recording.channel_groups),
        "downmixGain": recording.peak / recording.sum_peak if recording.sum_peak else 1,
    }


def split_preview(preview: bytes, recording: Recording) -> Iterator[bytes]:
    """Remux the WebM file `preview` into one WebM file for each segment. Their decoded audio joins without gaps."""
    with av.open(io.BytesIO(preview), "r") as source:
        packets = (packet for packet in source.demux() if packet.size)
        # The decoder discards its first samples, so a segment ends within the first packet of the next one.
        window = deque(islice(packets, 1))
        for _ in range(math.ceil(_count_frames(recording) / (SEGMENT_PACKET_COUNT * PACKET_FRAME_COUNT))):
            while len(window) > PRE_ROLL_PACKET_COUNT + 1:
                window.popleft()
            window.extend(islice(packets, SEGMENT_PACKET_COUNT))
            yield _mux_packets(window, source.streams.audio[0])


def _mux_packets(packets: deque[av.Packet], template: av.AudioStream) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", format="webm") as container:
        stream = container.add_stream_from_template(template)
        for index, packet in enumerate(packets):
            copy = av.Packet(bytes(packet))
            copy.stream, copy.time_base = stream, Fraction(PACKET_MS, 1000)
            copy.pts, copy.dts, copy.duration, copy.is_keyframe = index, index, 1, True
            container.mux(copy)
    return file.getvalue()


def _count_frames(recording: Recording) -> int:
    return max(recording.frames * OPUS_HZ // recording.rate, 1)


class PreviewEncoder:
    """Encodes one signal block by block. All signals of a recording get the same gain, so their levels compare."""

    def __init__(self, recording: Recording) -> None:
        self._gain = np.float32(np.clip(recording.peak, *PEAK_RANGE) / max(recording.peak, 1e-10))
        self._resampler = soxr.ResampleStream(recording.rate, OPUS_HZ, 1)
        self._file = io.BytesIO()
        self._container = av.open(self._file, "w", format="webm")
        # The low-delay mode is a plain transform codec. Opus's speech mode would itself change the noise.
        options = {
            "application": "lowdelay",
            "compression_level": str(OPUS_COMPLEXITY),
            "frame_duration": str(PACKET_MS),
        }
        self._stream = self._container.add_stream("libopus", OPUS_HZ, options, layout="mono", format="flt")
        self._stream.codec_context.bit_rate = choose_bit_rate(recording)
        self._frame_count = 0

    def feed(self, samples: Samples) -> None:
        self._encode(self._resampler.resample_chunk(samples * self._gain))

    def finish(self) -> bytes:
        """The whole WebM file."""
        self._encode(self._resampler.resample_chunk(np.zeros(0, np.float32), last=True))
        self._container.mux(self._stream.encode(None))
        self._container.close()
        return self._file.getvalue()

    def _encode(self, samples: Samples) -> None:
        if len(samples):
            frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
            frame.sample_rate, frame.pts = OPUS_HZ, self._frame_count
            self._frame_count += len(samples)
            self._container.mux(self._stream.encode(frame))
