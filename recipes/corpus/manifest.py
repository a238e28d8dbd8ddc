"""The sources in `sources.toml`, and access to their files."""

import re
import subprocess
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

_FREE_CLIP = re.compile(r"^- \[(\S+)\.ogg\].*\[(?:CC0|CC-BY)\]$", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    name: str
    # speech, vocal, noise, crowd, music, room, intro (more music, which only the music detector is trained on), or
    # real (noisy recordings for the development set)
    kind: str
    origin: str  # "github:OWNER/NAME", "debian:PACKAGE", or "data" for the directory that --data names
    pattern: str  # matches a file's path; group 1 is the speaker or recording, which is held out as a unit
    rate: int  # of the shards, in Hz
    credit: str
    license: str
    revision: str = ""  # the commit or the package's version
    max_group_s: float = 600.0  # duration taken from one speaker or recording
    weight: float = 1.0  # relative probability that the mixer draws from this source, within its kind
    hold_out: bool = True  # false if group 1 of `pattern` does not identify the speaker
    license_file: str = ""  # a list in the format of ESC-50; only its CC0 and CC BY clips are taken


@cache
def load_sources() -> dict[str, Source]:
    rows = tomllib.loads(Path(__file__).with_name("sources.toml").read_text(encoding="utf-8"))["source"]
    return {row["name"]: Source(**row) for row in rows}


def list_files(source: Source, data_directory: Path, download_directory: Path) -> dict[str, Callable[[], bytes]]:
    """Return a reader for each path that matches `source.pattern`. Downloads what `download_directory` lacks."""
    host, _, name = source.origin.partition(":")
    if host == "github":
        files = _list_repository(name, source.revision, download_directory / name)
    else:
        root = _unpack_package(name, source.revision, download_directory / name) if name else data_directory
        files = {path.relative_to(root).as_posix(): path.read_bytes for path in root.rglob("*") if path.is_file()}
    paths = [path for path in sorted(files) if re.fullmatch(source.pattern, path)]
    if source.license_file:
        free_clips = set(_FREE_CLIP.findall(files[source.license_file]().decode().replace("\r", "")))
        paths = [path for path in paths if Path(path).stem.rpartition("-")[0] in free_clips]
    if not paths:
        raise SystemExit(f"{source.origin} has no file that matches {source.pattern!r}")
    return {path: files[path] for path in paths}


def _list_repository(name: str, commit: str, clone: Path) -> dict[str, Callable[[], bytes]]:
    """Files of 4 MiB or more are left out, so a clone with that filter is enough."""
    if not clone.exists():
        url = f"https://github.com/{name}"
        subprocess.run(["git", "clone", "--bare", "--filter=blob:limit=4m", url, clone], check=True)
    git = ["git", "-C", clone]
    blob_sizes = subprocess.check_output([*git, "cat-file", "--batch-all-objects", "--batch-check"], text=True)
    small_blobs = {blob for blob, _, size in map(str.split, blob_sizes.splitlines()) if int(size) < 4 * 2**20}
    entries = subprocess.check_output([*git, "ls-tree", "-rz", commit], text=True)
    return {
        path: partial(subprocess.check_output, [*git, "cat-file", "blob", blob])
        for blob, path in re.findall(r" blob (\w+)\t([^\0]+)", entries)
        if blob in small_blobs
    }


def _unpack_package(package: str, version: str, directory: Path) -> Path:
    if not (directory / "usr").exists():
        directory.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", "-qq", f"{package}={version}"], cwd=directory, check=True)
        subprocess.run(["dpkg-deb", "-x", next(directory.glob("*.deb")), directory], check=True)
    return directory
