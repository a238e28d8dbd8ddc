"""The formats that can be written, by extension."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Format:
    """A container, and the codecs that go in it. Names are FFmpeg's."""

    muxer: str
    # For audio of up to 16 bits, 24 bits, 32 bits, float32 and float64. The last one stands for those not given.
    codecs: tuple[str, ...]
    kept_codecs: tuple[str, ...] = ()  # patterns for the source codecs that are used instead
    # Likewise, but only if the source has this format already, since they have drawbacks in it.
    tolerated_codecs: tuple[str, ...] = ()
    has_video: bool = False  # can contain any number of streams, of any kind
    has_cover: bool = False
    is_streamable: bool = False  # can be written to a pipe
    options: dict[str, str] = field(default_factory=dict)

    @property
    def has_tracks(self) -> bool:
        """Whether it can contain more than one audio track."""
        return self.has_video or self.muxer in ("mp4", "matroska")


_LITTLE = ("pcm_s16le", "pcm_s24le", "pcm_s32le", "pcm_f32le", "pcm_f64le")
_BIG = tuple(codec.replace("le", "be") for codec in _LITTLE)
_G711 = ("pcm_mulaw", "pcm_alaw")
_IN_WAV = ("pcm_u8", *_G711, "adpcm_ima_wav", "adpcm_ms", "gsm_ms")
_PCM = ("pcm_[sf]??[lb]e", *_G711)
_BROADCAST = ("aac", "mp3", "mp2", "ac3", "eac3")
_IN_MP4 = (*_BROADCAST, "alac", "flac", "opus", "pcm_[sf]??[lb]e")
_IN_MATROSKA = (*_BROADCAST, "alac", "flac", "opus", "vorbis", "wavpack", "pcm_u8", "pcm_s??[lb]e", "pcm_f??le")

_WAV = Format("wav", _LITTLE, _IN_WAV, is_streamable=True, options={"rf64": "auto"})
_AIFF = Format("aiff", _BIG, ("pcm_s8", "pcm_s16le", *_G711), options={"write_id3v2": "1"})
_OGG = Format("ogg", ("vorbis",), ("opus", "flac"), has_cover=True, is_streamable=True)
_M4A = Format("mp4", ("aac",), ("alac",), _IN_MP4, has_cover=True)
_MP4 = Format("mp4", ("aac",), (*_BROADCAST, "alac"), _IN_MP4, has_video=True, has_cover=True)
_3GP = Format("3gp", ("aac",), has_video=True)
_MPEG = Format("vob", ("mp2",), ("mp3", "ac3"), has_video=True)
_TS = Format("mpegts", ("aac",), _BROADCAST, has_video=True, is_streamable=True)
_M2TS = Format("mpegts", ("ac3",), _BROADCAST, has_video=True, options={"mpegts_m2ts_mode": "1"})

FORMATS = {
    "wav": _WAV,
    "bwf": _WAV,
    "rf64": Format("wav", _LITTLE, _IN_WAV, options={"rf64": "always"}),
    "w64": Format("w64", _LITTLE, ("pcm_u8", *_G711)),
    "aiff": _AIFF,
    "aif": _AIFF,
    "aifc": _AIFF,
    "au": Format("au", _BIG, ("pcm_s8", *_G711), is_streamable=True),
    "caf": Format("caf", _LITTLE, (*_PCM, "pcm_s8", "alac")),
    "flac": Format("flac", ("flac",), has_cover=True, is_streamable=True),
    "wv": Format("wv", ("wavpack",)),
    "mp3": Format("mp3", ("mp3",), has_cover=True, is_streamable=True),
    "ogg": _OGG,
    "oga": _OGG,
    "opus": Format("opus", ("opus",), has_cover=True, is_streamable=True),
    "m4a": _M4A,
    "m4b": _M4A,
    "aac": Format("adts", ("aac",), is_streamable=True, options={"write_id3v2": "1"}),
    "ac3": Format("ac3", ("ac3",), is_streamable=True),
    "mp2": Format("mp2", ("mp2",), is_streamable=True),
    "wma": Format("asf", ("wmav2",)),
    "mka": Format("matroska", ("flac",), _IN_MATROSKA, has_cover=True, is_streamable=True),
    "mp4": _MP4,
    "m4v": _MP4,
    "mov": Format("mov", ("aac",), (*_BROADCAST, *_PCM, "pcm_u8", "alac"), has_video=True),
    "3gp": _3GP,
    "mkv": Format("matroska", ("flac",), _IN_MATROSKA, has_video=True, has_cover=True, is_streamable=True),
    "webm": Format("webm", ("opus",), ("vorbis",), has_video=True, is_streamable=True),
    "avi": Format("avi", _LITTLE, ("pcm_u8", *_G711), _BROADCAST, has_video=True),
    "flv": Format("flv", ("aac",), ("mp3",), has_video=True),
    "wmv": Format("asf", ("wmav2",), has_video=True),
    "mpg": _MPEG,
    "mpeg": _MPEG,
    "ts": _TS,
    "mts": _M2TS,
    "m2ts": _M2TS,
}


def get_format_name(extension: str) -> str:
    """Return the key in `FORMATS` that an extension would have."""
    return extension.lower().removeprefix(".")
