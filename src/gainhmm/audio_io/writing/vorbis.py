"""libsndfile's Vorbis encoder, which takes a quality from 0 to 10 instead of a bit rate."""

import io
from functools import lru_cache

import soundfile


def open_vorbis(file: int | io.BytesIO, rate: int, channel_count: int, quality: int) -> soundfile.SoundFile:
    """Open an Ogg Vorbis file for writing."""
    level = 1 - quality / 10
    return soundfile.SoundFile(
        file, "w", rate, channel_count, "VORBIS", format="OGG", closefd=False, compression_level=level
    )


@lru_cache
def get_vorbis_bit_rates(rate: int, channel_count: int) -> list[int]:
    """Return the nominal bit rate of each quality from 0 to 10, from the encoder's header (none above 50 kHz)."""
    bit_rates = []
    for quality in range(11):
        buffer = io.BytesIO()
        open_vorbis(buffer, rate, channel_count, quality).close()
        header = buffer.getvalue().partition(b"\x01vorbis")[2]
        bit_rates.append(int.from_bytes(header[13:17], "little", signed=True))
    return bit_rates
