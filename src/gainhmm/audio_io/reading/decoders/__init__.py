"""From one audio stream's packets to blocks of samples."""

from typing import Any

from gainhmm.audio_io.reading.decoders.base import Decoder
from gainhmm.audio_io.reading.decoders.frame_counts import FrameCountDecoder
from gainhmm.audio_io.reading.decoders.granules import OggDecoder
from gainhmm.audio_io.reading.decoders.timestamps import TimestampDecoder
from gainhmm.audio_io.reading.demuxing import Media
from gainhmm.audio_io.samples import DecodingPlan

__all__ = ["Decoder", "create_decoder"]


def create_decoder(media: Media, stream: Any, plan: DecodingPlan, *, is_interleaved: bool = False) -> Decoder:
    """Create the decoder for `stream`.

    Args:
        is_interleaved: Whether the track must stay in sync with other streams. If so, the decoder's `timeline`
            follows the timestamps; otherwise it starts at zero.
    """
    decoder_type: type[Decoder] = TimestampDecoder
    if not media.has_timestamps:
        decoder_type = OggDecoder if media.format_name == "ogg" else FrameCountDecoder
    return decoder_type(media, stream, plan, is_interleaved)
