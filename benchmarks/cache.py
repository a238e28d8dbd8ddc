"""Results kept on disk, so that an interrupted run resumes and nothing unchanged is scored twice."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gainhmm.audio_io.atomic import atomic_path

CACHE_DIRECTORY = Path(__file__).parent / ".cache"
CPU_TIMES = "cpu-times"  # the key of: system -> rate -> processor seconds for each second of audio


def compute_digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:16]


def load_cached_result(key: str) -> Any:
    """What was stored under the key, or None."""
    path = CACHE_DIRECTORY / f"{key}.json"
    return json.loads(path.read_text()) if path.exists() else None


def save_cached_result(key: str, value: object) -> None:
    CACHE_DIRECTORY.mkdir(exist_ok=True)
    with atomic_path(CACHE_DIRECTORY / f"{key}.json") as path:
        path.write_text(json.dumps(value))
