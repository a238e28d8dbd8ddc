"""The bit rates that each lossy encoder supports. Given another, most of them silently use the nearest."""

from gainhmm.errors import GainHmmError

MIN_WMA_BIT_RATE = 24_000  # of FFmpeg's encoder
MIN_OPUS_BIT_RATE = 6000
MAX_OPUS_CHANNEL_BIT_RATE = 256_000

_MPEG1_MP3_KBITS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG1_MP2_KBITS = (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384)
_MPEG2_KBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_AC3_KBITS = (*_MPEG1_MP3_KBITS, 384, 448, 512, 576, 640)
_MAX_AAC_BITS_PER_SAMPLE = 6  # 6,144 bits in a frame of 1,024 samples
_MAX_WMA_BITS_PER_SAMPLE = 8
_MIN_AAC_CHANNEL_BIT_RATE = 16_000  # FFmpeg's encoder overshoots a lower one by up to 60%
_EAC3_BIT_RATES = (32_000, 4_096_000)  # the highest is the limit at 32 kHz


def get_mp3_kbits(rate: int) -> tuple[int, ...]:
    """Return the constant bit rates of MP3 at a sample rate, in kb/s and ascending."""
    return _MPEG1_MP3_KBITS if rate >= 32_000 else _MPEG2_KBITS if rate >= 16_000 else _MPEG2_KBITS[:8]


def check_bit_rate(codec_name: str, rate: int, channel_count: int, bit_rate: int) -> None:
    """Raise a `GainHmmError` that lists the supported values, unless a lossy codec supports `bit_rate`."""
    if codec_name in ("mp3", "mp2", "ac3"):
        mp2_kbits = _MPEG1_MP2_KBITS if rate >= 32_000 else _MPEG2_KBITS
        kbits = {"mp3": get_mp3_kbits(rate), "mp2": mp2_kbits, "ac3": _AC3_KBITS}[codec_name]
        is_supported, supported = bit_rate / 1000 in kbits, ", ".join(map(str, kbits))
    else:
        low, high = _get_range(codec_name, rate, channel_count)
        is_supported, supported = low <= bit_rate <= high, f"{low / 1000:g} to {high / 1000:g}"
    if not is_supported:
        raise GainHmmError(
            f"{codec_name} with {channel_count} channel(s) at {rate} Hz supports {supported} kb/s, "
            f"not {bit_rate / 1000:g} kb/s"
        )


def _get_range(codec_name: str, rate: int, channel_count: int) -> tuple[int, int]:
    if codec_name == "vorbis":
        from gainhmm.audio_io.writing.vorbis import get_vorbis_bit_rates

        bit_rates = get_vorbis_bit_rates(rate, channel_count)
        if min(bit_rates) <= 0:
            raise GainHmmError(f"vorbis has no bit rate setting at {rate} Hz; omit the bit rate, or write .opus")
        return min(bit_rates), max(bit_rates)
    return {
        "aac": (_MIN_AAC_CHANNEL_BIT_RATE * channel_count, _MAX_AAC_BITS_PER_SAMPLE * rate * channel_count),
        "eac3": _EAC3_BIT_RATES,
        "opus": (MIN_OPUS_BIT_RATE, MAX_OPUS_CHANNEL_BIT_RATE * channel_count),
        "wmav2": (MIN_WMA_BIT_RATE, _MAX_WMA_BITS_PER_SAMPLE * rate * channel_count),
    }[codec_name]
