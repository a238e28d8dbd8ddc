"""Choosing how to encode a track: as it was, as far as the output's format allows."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

import av

from gainhmm.audio_io.formats import Format
from gainhmm.audio_io.metadata.tags import is_same_format
from gainhmm.audio_io.reading.decoders import Decoder
from gainhmm.audio_io.samples import FLOAT32, FLOAT64, INT16, INT24, INT32, SampleFormat
from gainhmm.audio_io.writing.bit_rates import MIN_WMA_BIT_RATE, check_bit_rate
from gainhmm.audio_io.writing.layouts import choose_layout, is_equivalent, is_unspecified
from gainhmm.errors import GainHmmError

STAGED_CODECS = ("mp3", "vorbis", "gsm_ms")  # libsndfile encodes these; see `staging`

_PRECISIONS = (INT16, INT24, INT32, FLOAT32, FLOAT64)  # in the order of `Format.codecs`
_MP3_RATES = (8000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
_MAX_CHANNELS = {"mp3": 2, "mp2": 2, "wmav2": 2, "gsm_ms": 1, "ac3": 6, "eac3": 6, "aac": 8, "alac": 8, "flac": 8}
_LOSSY_CODECS = ("aac", "mp3", "opus", "vorbis", "wmav2", "ac3", "eac3", "mp2")
_FIXED_BIT_RATE_CODECS = ("ac3", "eac3", "mp2")  # only certain rates are valid, so a new encoding has FFmpeg's default

# A new lossy encoding spends this much on each channel: transparent for speech, at the cost of some size.
_MAX_BITS_PER_S = 96_000
_BITS_PER_SAMPLE = 3


@dataclass(frozen=True)
class Encoding:
    """The settings of an encoder."""

    codec_name: str
    rate: int
    layout: str
    sample_format: SampleFormat  # of the blocks that the encoder takes
    bit_rate: int  # bits per second; 0 leaves it to the encoder
    # AVI has no timestamps to compensate for the encoder's delay. So that the video stays in sync, the new priming
    # samples replace the source's, which are the first samples that it decodes to.
    replaces_priming: bool

    @property
    def is_lossy(self) -> bool:
        return self.codec_name in _LOSSY_CODECS

    @property
    def is_exact(self) -> bool:
        """Whether it stores its samples unchanged. µ-law, ADPCM and GSM do not, though they take integers."""
        is_linear = self.codec_name.startswith(("pcm_s", "pcm_f")) and self.sample_format.bit_count > 8
        return is_linear or self.codec_name in ("flac", "alac", "wavpack")


def get_encoder_name(codec_name: str) -> str:
    """Return FFmpeg's name for the encoder of a codec."""
    return "libopus" if codec_name == "opus" else codec_name


def choose_encoding(decoder: Decoder, target: Format, *, can_stage: bool, bit_rate: int | None) -> Encoding:
    """Return the encoding for a track in the `target` format. An unexpected change is added to the media's warnings.

    Args:
        bit_rate: In bits per second. It requires a lossy codec. None keeps the source's, or chooses one.
    """
    source, warnings = decoder.audio_format, decoder.media.warnings
    precision, is_same = _get_precision(decoder), is_same_format(decoder.media, target)
    name = target.codecs[min(_PRECISIONS.index(precision), len(target.codecs) - 1)]
    patterns = target.kept_codecs + (target.tolerated_codecs if is_same else ())
    if any(fnmatchcase(decoder.codec_name, pattern) for pattern in patterns):
        name = decoder.codec_name
    if (name in STAGED_CODECS and not can_stage) or (bit_rate and name not in _LOSSY_CODECS):
        name = target.codecs[0]
    if bit_rate and name not in _LOSSY_CODECS:
        raise GainHmmError(f"a bit rate needs a lossy format, such as mp3, m4a or opus, and the output is {name}")
    if source.channel_count > _MAX_CHANNELS.get(name, source.channel_count):
        raise GainHmmError(
            f"it has {source.channel_count} channels, and {name} holds {_MAX_CHANNELS[name]}; write a WAV"
        )

    layout = choose_layout(name, source)
    if layout is None and name == "vorbis":  # every container of Vorbis accepts Opus
        name, layout = "opus", choose_layout("opus", source)
        warnings.append(
            f"vorbis would make one of its {source.channel_count} channels a subwoofer, so the output is opus"
        )
    if layout is None:
        raise GainHmmError(f"{name} would make one of its {source.channel_count} channels a subwoofer; write a WAV")
    is_relabeled = source.channel_count > 2 and not is_equivalent(layout, source.layout)
    if is_relabeled and (not is_unspecified(source.layout) or name == "alac"):
        warnings.append(f"{name} lacks the layout {source.layout!r}: the channels keep their order, labeled {layout!r}")
    if name != decoder.codec_name and is_same:
        warnings.append(f"its {decoder.codec_name} audio cannot be written as it was, and is now {name}")
    rate = _choose_rate(name, source.rate)
    if rate != source.rate:
        warnings.append(f"{name} does not support {source.rate} Hz, so the output is at {rate} Hz")
    if bit_rate:
        check_bit_rate(name, rate, source.channel_count, bit_rate)
    sample_format, bit_rate = (
        _choose_sample_format(name, decoder, precision),
        bit_rate or _choose_bit_rate(name, decoder),
    )
    return Encoding(name, rate, layout, sample_format, bit_rate, target.muxer == "avi" and decoder.media.has_video)


def _get_precision(decoder: Decoder) -> SampleFormat:
    """Return the source's precision. Lossy audio counts as 16 bits."""
    sample_format = decoder.audio_format.sample_format
    return INT16 if sample_format.is_float and not decoder.codec_name.startswith(("pcm_", "wavpack")) else sample_format


def _choose_sample_format(codec_name: str, decoder: Decoder, precision: SampleFormat) -> SampleFormat:
    if codec_name in _LOSSY_CODECS:
        return FLOAT32
    if codec_name in ("pcm_u8", "pcm_s8"):
        return SampleFormat("int16", 8)
    if codec_name == "alac" or (codec_name == "flac" and decoder.codec_name != "flac"):
        return INT16 if precision == INT16 else INT24  # few players read 32-bit FLAC
    return FLOAT32 if codec_name == "wavpack" and precision.is_float else precision


def _choose_rate(codec_name: str, rate: int) -> int:
    known = {"mp3": _MP3_RATES, "wmav2": (min(rate, 48_000),), "vorbis": (rate,), "gsm_ms": (rate,)}
    rates = known.get(codec_name) or av.Codec(get_encoder_name(codec_name), "w").audio_rates
    return min((valid for valid in rates if valid >= rate), default=max(rates)) if rates else rate


def _choose_bit_rate(codec_name: str, decoder: Decoder) -> int:
    if codec_name not in _LOSSY_CODECS:
        return 0
    source = decoder.audio_format
    is_kept = codec_name == decoder.codec_name and source == decoder.initial_format
    bit_rate = decoder.media.get_bit_rate(decoder.stream) if is_kept else 0
    if not bit_rate and codec_name not in _FIXED_BIT_RATE_CODECS:
        bit_rate = source.channel_count * min(_MAX_BITS_PER_S, _BITS_PER_SAMPLE * source.rate)
    return max(bit_rate, MIN_WMA_BIT_RATE) if codec_name == "wmav2" else bit_rate
