"""Choosing the channel layout that an encoder is given. Channels are relabeled if necessary, but never mixed."""

import av

from gainhmm.audio_io.samples import AudioFormat

VORBIS_LAYOUTS = ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1")  # Opus has the same
_FULL_BAND_LAYOUTS = ("3.0", "4.0", "5.0", "hexagonal", "7.0", "octagonal")  # without a low-frequency channel
_AC3_LAYOUTS = ("3.0", "2.1", "3.0(back)", "4.0", "3.1", "quad(side)", "5.0(side)", "4.1", "5.1(side)")
# The layouts above stereo in which each codec keeps the channel order, in order of preference.
_LAYOUTS = {
    "aac": (*_FULL_BAND_LAYOUTS, "2.1", "quad", "3.1", "4.1", "5.1", "6.1(back)", "7.1"),
    "ac3": _AC3_LAYOUTS,
    "eac3": _AC3_LAYOUTS,
    "alac": ("3.0", "4.0", "5.0", "5.1", "6.1(back)", "7.1(wide)"),
    "opus": VORBIS_LAYOUTS,
    "vorbis": VORBIS_LAYOUTS,
}


def is_unspecified(layout: str) -> bool:
    """Return whether `layout` is only a channel count."""
    return layout.endswith(" channels")


def is_equivalent(first: str, second: str) -> bool:
    """Return whether two layouts differ at most in calling their only surround pair side or back."""
    if is_unspecified(first) or is_unspecified(second):
        return first == second
    names = [[channel.name for channel in av.AudioLayout(layout).channels] for layout in (first, second)]
    surround = {"SL": "BL", "SR": "BR"}
    return [surround.get(name, name) for name in names[0]] == [surround.get(name, name) for name in names[1]]


def choose_layout(codec_name: str, source: AudioFormat) -> str | None:
    """Return the layout for `source` in a codec, or None if the codec would low-pass a full-band channel."""
    count, layout = source.channel_count, source.layout
    if count <= 2:
        return VORBIS_LAYOUTS[count - 1]
    unspecified, is_ambisonic = f"{count} channels", layout.startswith("ambisonic")
    if codec_name not in _LAYOUTS:
        if codec_name in ("flac", "wavpack") and is_unspecified(layout) and count <= 8:  # the default has an LFE
            return _FULL_BAND_LAYOUTS[count - 3]
        return unspecified if is_ambisonic else layout
    candidates = [name for name in _LAYOUTS[codec_name] if av.AudioLayout(name).nb_channels == count]
    if equivalent := next((name for name in candidates if is_equivalent(name, layout)), None):
        return equivalent
    if codec_name == "opus" or not candidates:
        return layout if is_ambisonic and codec_name == "opus" else unspecified
    if codec_name == "alac":  # which is lossless in every channel
        return candidates[0]
    return next((name for name in candidates if _find_lfe_indices(name) <= _find_lfe_indices(layout)), None)


def _find_lfe_indices(layout: str) -> set[int]:
    return {index for index, channel in enumerate(av.AudioLayout(layout).channels) if channel.name.startswith("LFE")}
