"""The on-disk cache of machine code.

Numba's cache checks the modification time of one source file. It would serve stale code after an edit to a step in
another file, and would miss in a container whose files have new times. This cache is keyed on the contents of every
source file under `engine/`.
"""

import hashlib
import os
import platform
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from gainhmm.engine.runtime.pointers import BOUNDS_CHECK

# The second target of `gainhmm warmup`, and the features that a processor needs to run it. "generic" is an
# architecture's baseline: on 64-bit ARM, that is ARMv8.0 with NEON.
_IS_X86_64 = platform.machine().lower() in ("x86_64", "amd64")
PORTABLE_CPU = "x86-64-v3" if _IS_X86_64 else "generic"
_PORTABLE_FEATURES = ("avx2", "fma", "bmi", "bmi2", "f16c", "lzcnt", "movbe") if _IS_X86_64 else ()
PORTABLE_TARGET = {"NUMBA_CPU_NAME": PORTABLE_CPU, "NUMBA_CPU_FEATURES": ""}  # the environment that selects it

_ENGINE_DIRECTORY = Path(__file__).parents[1]
_config: Any = numba.config
# Read at import time, like the code itself: the package may be upgraded before a kernel is first loaded.
_SOURCES = {path: path.read_bytes() for path in sorted(_ENGINE_DIRECTORY.rglob("*.py"))}


def get_cache_directories() -> list[Path]:
    """Return the directories that are searched for machine code. The first writable one receives new code."""
    if _config.CACHE_DIR:
        return [Path(_config.CACHE_DIR) / "gainhmm"]
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111  Path's can raise
    return [_ENGINE_DIRECTORY / "__pycache__" / "gainhmm", Path(user_cache) / "gainhmm"]


def find_writable_directory() -> Path | None:
    """Return the first cache directory that can be created and written, or None."""
    for directory in get_cache_directories():
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
            return directory
    return None


def compute_source_digest(kernel_path: Path) -> str:
    """Hash all that determines the code of a kernel defined in `kernel_path`, except the target CPU."""
    sources = [*_SOURCES.values(), b"" if kernel_path in _SOURCES else kernel_path.read_bytes()]
    source_hash = hashlib.sha256(b"".join(sources)).hexdigest()
    return _compute_digest(
        source_hash, numba.__version__, sys.implementation.cache_tag, sys.platform, platform.machine(), BOUNDS_CHECK
    )


def get_target_description() -> tuple[str, str, str]:
    """Return the triple, CPU name and CPU features that this process compiles for."""
    with global_compiler_lock:
        return cpu_target.target_context.codegen().magic_tuple()


def get_compatible_cpus() -> list[str]:
    """Return the names of the builds that this process can run. The first is the one that it compiles."""
    if (_config.CPU_NAME, _config.CPU_FEATURES) == (PORTABLE_CPU, ""):
        return [PORTABLE_CPU]
    native_cpu = _compute_digest(get_target_description())
    with global_compiler_lock:
        features = binding.get_host_cpu_features() if _PORTABLE_FEATURES else {}
    return [native_cpu, PORTABLE_CPU] if all(map(features.get, _PORTABLE_FEATURES)) else [native_cpu]


def read_cached_builds(cache_key: str) -> Iterator[bytes]:
    """Yield each stored build of `cache_key` that this process can run, in order of preference."""
    for cpu in get_compatible_cpus():
        for directory in get_cache_directories():
            with suppress(OSError):
                yield (directory / f"{cache_key}-{cpu}.code").read_bytes()


def write_cached_build(cache_key: str, build: bytes) -> None:
    """Store `build` atomically. A failure is ignored: it only makes the next process compile again."""
    if directory := find_writable_directory():
        with suppress(OSError):
            partial_path = directory / f"{uuid.uuid4().hex}.partial"
            partial_path.write_bytes(build)
            partial_path.replace(directory / f"{cache_key}-{get_compatible_cpus()[0]}.code")


def _compute_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
