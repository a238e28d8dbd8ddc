"""The tags that describe the old samples or their encoding, and would be false of the output."""

import re

_STALE_NAME = re.compile(
    r"major_brand|minor_version|compatible_brands|encoder|encoder_?(options|settings)|itunsmpb|itunnorm|itunpgap"
    r"|(replaygain|r128|mp3gain)_.*|waveformatextensible_channel_mask"
    r"|(duration|bps|number_of_\w+|_statistics_\w+)(-\w+)?",
    re.IGNORECASE,
)


def is_stale_tag(name: str | bytes) -> bool:
    """Return whether denoising invalidates the tag called `name`."""
    return _STALE_NAME.fullmatch(name if isinstance(name, str) else name.decode("latin-1")) is not None
