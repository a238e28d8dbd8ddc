"""The streams that are copied to the output: video, subtitles, cover art and the other audio tracks."""

import base64
import struct
from typing import Any

from av.container import OutputContainer
from av.stream import Discard

from gainhmm.audio_io.formats import Format
from gainhmm.audio_io.metadata.tags import MetadataPolicy, select_tags
from gainhmm.audio_io.reading.demuxing import Media
from gainhmm.audio_io.reading.tag_detection import is_cover
from gainhmm.errors import GainHmmError

_FRONT_COVER = 3  # a picture type of FLAC and ID3
_COMMON_PICTURE_CODECS = ("mjpeg", "png", "bmp")


def copy_stream(media: Media, stream: Any, output: OutputContainer, target: Format, policy: MetadataPolicy) -> Any:
    """Add a copy of `stream` to `output` and return it. If the format has no slot for it, warn and return None."""
    if _is_rebuilt_by_muxer(media, stream) or (stream.type == "data" and policy is MetadataPolicy.NONE):
        return None
    if stream.type == "audio" and stream.codec_context is None:
        media.warnings.append(f"its {_describe_stream(stream)} is left out: FFmpeg does not support its codec")
        return None
    if _is_supported(stream, target, policy):
        try:
            return _add_copy(stream, output, target, policy)
        except ValueError:  # the muxer rejects the codec
            if stream.type in ("video", "audio") and not is_cover(stream):
                description = _describe_stream(stream)
                message = f"the output's format cannot hold its {description}; keep its extension, or use .mkv"
                raise GainHmmError(message) from None
    media.warnings.append(f"its {_describe_stream(stream)} is left out: the output's format does not support it")
    return None


def embed_cover(picture: Any, output: OutputContainer, target: Format) -> bool:
    """Store a cover's packet as an attachment or a Vorbis comment, if the muxer does not accept it as a stream."""
    context = picture.stream.codec_context
    codec_name = context.name if context else "unknown"
    extension = codec_name.replace("mjpeg", "jpeg")
    mime_type = f"image/{extension}"
    if target.muxer == "matroska":
        output.add_attachment(picture.stream.metadata.get("filename", f"cover.{extension}"), mime_type, bytes(picture))
        return True
    if target.muxer in ("ogg", "opus") or (target.muxer == "flac" and codec_name not in _COMMON_PICTURE_CODECS):
        size = (context.width, context.height) if context else (0, 0)
        block = struct.pack(">II", _FRONT_COVER, len(mime_type)) + mime_type.encode()
        block += struct.pack(">6I", 0, *size, 24, 0, picture.size) + bytes(picture)
        output.metadata["METADATA_BLOCK_PICTURE"] = base64.b64encode(block).decode()
        return True
    return False


def _is_rebuilt_by_muxer(media: Media, stream: Any) -> bool:
    """Return whether it is an MP4 track of time code or chapters, which the muxer creates from tags and chapters."""
    is_mp4_data = stream.type == "data" and media.format_name == "mov"
    return is_mp4_data and ("timecode" in stream.metadata or stream.discard == Discard.all)


def _is_supported(stream: Any, target: Format, policy: MetadataPolicy) -> bool:
    if is_cover(stream):
        is_common = stream.codec_context is not None and stream.codec_context.name in _COMMON_PICTURE_CODECS
        return target.has_cover and (is_common or target.muxer == "mp3")
    if stream.type == "attachment":
        return target.muxer == "matroska"
    if stream.type == "data":  # such as a camera's GPS track
        return target.has_video and policy is MetadataPolicy.ALL and stream.name is not None
    if stream.type == "audio":
        return target.has_tracks
    return target.has_video


def _add_copy(stream: Any, output: OutputContainer, target: Format, policy: MetadataPolicy) -> Any:
    copy = output.add_stream_from_template(stream, opaque=True)
    copy.metadata.clear()
    is_whole = policy is MetadataPolicy.ALL or stream.type == "attachment"  # a font needs its name and MIME type
    copy.metadata.update(stream.metadata if is_whole else select_tags(stream.metadata, policy))
    copy.disposition = stream.disposition
    if stream.type == "video" and not is_cover(stream) and stream.codec_context:
        if stream.sample_aspect_ratio:  # the container's, which overrides the codec's
            copy.codec_context.sample_aspect_ratio = stream.sample_aspect_ratio
        tag = stream.codec_context.codec_tag
        # Apple's players accept HEVC only as hvc1, and ProRes and AVI's codecs are distinguished by their tags.
        is_own_tag = target.muxer in ("mov", "avi") and stream.container.format.name.startswith(target.muxer)
        if (tag == "hvc1" and target.muxer in ("mp4", "mov")) or (is_own_tag and tag.isprintable()):
            copy.codec_context.codec_tag = tag
    return copy


def _describe_stream(stream: Any) -> str:
    codec = f" ({stream.codec_context.name})" if stream.codec_context else ""
    return "cover art" if is_cover(stream) else f"{stream.type} stream {stream.index}{codec}"
