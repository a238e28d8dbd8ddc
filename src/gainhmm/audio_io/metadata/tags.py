"""Choosing the tags and chapters that are passed to FFmpeg's muxer."""

import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from gainhmm.audio_io.formats import Format
from gainhmm.audio_io.metadata.stale import is_stale_tag
from gainhmm.audio_io.reading.demuxing import Media

_DESCRIPTIVE_NAME = re.compile(
    r"(sort_)?(title|name|artist|album|album_?artist|composer)(-?sort)?|subtitle|author|performer|conductor|lyricist"
    r"|genre|date|year|(track|disc)(number|total)?|total(tracks|discs)|compilation|grouping|comment|description"
    r"|synopsis|copyright|license|publisher|isrc|language|lyrics(-.*)?|show|network|season_number|episode_(id|sort)"
    r"|timecode|time_reference",
    re.IGNORECASE,
)
# FFmpeg reads the Broadcast WAV fields under one set of names, and writes them from another.
_BEXT_NAMES = {
    "comment": "description",
    "encoded_by": "originator",
    "date": "origination_date",
    "creation_time": "origination_time",
}
_DEMUXER_NAMES = {"adts": "aac", "opus": "ogg", "vob": "mpeg", "webm": "matroska", "mp2": "mp3"}
_VORBIS_COMMENT_MUXERS = ("ogg", "opus", "flac")


class MetadataPolicy(Enum):
    """Which of the source's metadata the output gets."""

    ALL = auto()  # except the stale tags
    DESCRIPTIVE = auto()  # descriptive tags, chapters, cover art and the time code
    NONE = auto()


def is_same_format(media: Media, target: Format) -> bool:
    """Return whether `target` is the format of `media`. An audio file is never the format of a video."""
    if media.has_video and not target.has_video:
        return False
    if media.format_name == "mov":
        brand = media.container.metadata.get("major_brand", "qt")
        return target.muxer == ("mov" if brand.startswith("qt") else "3gp" if brand.startswith("3g") else "mp4")
    if target.muxer in ("opus", "mp2", "mp3"):  # each shares its demuxer with other codecs
        contexts = [stream.codec_context for stream in media.container.streams.audio]
        if not any(context and context.codec.canonical_name == target.muxer for context in contexts):
            return False
    return media.format_name == _DEMUXER_NAMES.get(target.muxer, target.muxer)


def select_tags(tags: Mapping[str, str], policy: MetadataPolicy) -> dict[str, str]:
    """Return the `tags` of a file, stream or chapter that `policy` keeps."""
    if policy is MetadataPolicy.ALL:
        return {name: value for name, value in tags.items() if not is_stale_tag(name)}
    if policy is MetadataPolicy.NONE:
        return {}
    renamed = {name.removeprefix("com.apple.quicktime."): value for name, value in tags.items()}
    return {name: _decode_legacy_text(value) for name, value in renamed.items() if _DESCRIPTIVE_NAME.fullmatch(name)}


def select_file_tags(media: Media, audio_stream: Any, target: Format, policy: MetadataPolicy) -> dict[str, str]:
    """Return the tags of the output as a whole."""
    tags = dict(media.container.metadata)
    if media.format_name == "ogg":  # which has its tags on the stream
        tags |= audio_stream.metadata
    for stream in media.container.streams:
        if "timecode" in stream.metadata and not target.has_video:
            tags.setdefault("timecode", stream.metadata["timecode"])
    tags = select_tags(tags, policy)
    if target.muxer == "wav" and "time_reference" in tags:
        tags |= {written: tags[read] for read, written in _BEXT_NAMES.items() if read in tags}
    if target.muxer in _VORBIS_COMMENT_MUXERS:  # FFmpeg writes no chapters to some of these, and rounds them in Opus
        for number, chapter in enumerate(_select_chapters(media, policy)[:1000]):
            minutes, milliseconds = divmod(max(round(1000 * chapter["start"] * float(chapter["time_base"])), 0), 60_000)
            tags[f"CHAPTER{number:03}"] = f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
            if title := chapter["metadata"].get("title"):
                tags[f"CHAPTER{number:03}NAME"] = title
    return tags


def select_muxer_chapters(media: Media, target: Format, policy: MetadataPolicy) -> list[Any]:
    """Return the chapters that `select_file_tags` has not converted to tags."""
    return [] if target.muxer in _VORBIS_COMMENT_MUXERS else _select_chapters(media, policy)


def get_muxer_options(tags: Mapping[str, str], target: Format) -> dict[str, str]:
    """Return the options without which the muxer omits some of `tags`."""
    if target.muxer == "wav" and "time_reference" in tags:
        return {"write_bext": "1"}
    if target.muxer in ("mp4", "mov") and any(name.startswith("com.") for name in tags):
        return {"movflags": "+use_metadata_tags"}
    return {}


def _select_chapters(media: Media, policy: MetadataPolicy) -> list[Any]:
    chapters = [] if policy is MetadataPolicy.NONE else media.container.chapters()
    return [
        chapter | {"end": max(chapter["end"], chapter["start"]), "metadata": select_tags(chapter["metadata"], policy)}
        for chapter in chapters
    ]


def _decode_legacy_text(value: str) -> str:
    """PyAV escapes the bytes that are not UTF-8. Such tags, from ID3v1 or a WAV, are in Windows' Latin-1."""
    try:
        value.encode()
    except UnicodeEncodeError:
        return value.encode(errors="surrogateescape").decode("cp1252", errors="replace")
    return value
