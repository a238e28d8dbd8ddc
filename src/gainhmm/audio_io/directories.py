"""Finding the recordings under a directory."""

import logging
import os
import stat
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from gainhmm.errors import GainHmmError
from gainhmm.paths import PathName, get_file_type, resolve_path
from gainhmm.text import escape_unprintable

_AUDIO = (
    "aac ac3 aif aifc aiff amr ape au awb bwf caf dss dts eac3 flac g722 gsm m4a m4b mka mp2 mp3 mpc mpga nist oga ogg "
    "opus rf64 snd sph spx tta voc w64 wav wave weba wma wv"
)
_VIDEO = "3g2 3gp 3gpp asf avi flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts webm wmv"
VIDEO_EXTENSIONS = frozenset(f".{name}" for name in _VIDEO.split())
EXTENSIONS = frozenset(f".{name}" for name in _AUDIO.split()) | VIDEO_EXTENSIONS

MAX_DIRECTORY_VISITS = 64  # links can reach one directory by exponentially many paths

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DirectoryListing:
    """Everything under a directory that is not hidden."""

    audio_paths: list[Path] = field(default_factory=list)  # sorted
    ignored_paths: list[Path] = field(default_factory=list)  # unknown extensions, named pipes and circular links
    errors: dict[Path, str] = field(default_factory=dict)  # by directory that cannot be listed

    def log_ignored_paths(self) -> None:
        """At the level INFO, since a corpus usually has transcripts beside its audio."""
        if self.ignored_paths:
            _logger.info("%s", escape_unprintable(describe_ignored_paths(self.ignored_paths)))


def scan_directory(root: PathName, *, excluded_directory: PathName | None = None) -> DirectoryListing:
    """List the tree under `root`, following links. Audio and video files are recognized by their extensions.

    Args:
        excluded_directory: A tree to omit, such as a batch's outputs. It has no effect if it contains `root`.
    """
    listing, visit_counts = DirectoryListing(), Counter[Path]()
    excluded = None if excluded_directory is None else resolve_path(excluded_directory)
    if excluded and resolve_path(root).is_relative_to(excluded):
        excluded = None
    stack: list[tuple[Path, tuple[Path, ...]]] = [(Path(root), ())]  # with the real paths of its ancestors
    while stack:
        directory, ancestors = stack.pop()
        real_path = resolve_path(directory)
        if excluded and real_path.is_relative_to(excluded):
            continue
        visit_counts[real_path] += 1
        is_circular = any(ancestor.is_relative_to(real_path) for ancestor in ancestors)
        if is_circular or visit_counts[real_path] > MAX_DIRECTORY_VISITS:
            listing.ignored_paths.append(directory)
            continue
        stack += ((subdirectory, (*ancestors, real_path)) for subdirectory in _scan_entries(directory, listing))
    for paths in (listing.audio_paths, listing.ignored_paths):
        paths.sort(key=lambda path: path.parts)
    return listing


def find_audio(root: PathName, *, log_ignored: bool = False) -> list[Path]:
    """Return the audio paths of `scan_directory`, or raise if any directory cannot be listed."""
    listing = scan_directory(root)
    if log_ignored:
        listing.log_ignored_paths()
    if listing.errors:
        raise GainHmmError(next(iter(listing.errors.values())))
    return listing.audio_paths


def describe_ignored_paths(paths: list[Path]) -> str:
    """Return a phrase for a summary line. `paths` must not be empty."""
    return f"{len(paths)} ignored (no audio extension, such as {paths[0]})"


def _scan_entries(directory: Path, listing: DirectoryListing) -> list[Path]:
    """Add the files of `directory` to `listing`, and return its subdirectories."""
    try:
        with os.scandir(directory) as entries:
            names = sorted(entry.name for entry in entries if not entry.name.startswith("."))
    except OSError as error:
        listing.errors[directory] = f"cannot list {directory}: {error.strerror}"
        return []
    subdirectories = []
    for path in map(directory.joinpath, names):
        file_type = get_file_type(path)
        if file_type == stat.S_IFDIR:
            subdirectories.append(path)
        elif path.suffix.lower() in EXTENSIONS and file_type != stat.S_IFIFO:
            listing.audio_paths.append(path)
        else:
            listing.ignored_paths.append(path)
    return subdirectories
