"""Writing the experiments' output files."""

import os
from collections.abc import Iterable
from pathlib import Path

from gainhmm.audio_io.atomic import atomic_path
from gainhmm.errors import GainHmmError


def check_output_paths(paths: Iterable[Path], *, overwrite: bool) -> None:
    """Raise if a path exists or is not writable. Call this before training, which takes minutes."""
    for path in paths:
        if os.path.lexists(path) and not overwrite:
            raise GainHmmError(f"{path} already exists. Choose another output path, or pass --overwrite.")
        directory = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
        if not (directory.is_dir() and os.access(directory, os.W_OK)):
            raise GainHmmError(f"Cannot write {path}: {directory} is not a writable directory.")


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")
