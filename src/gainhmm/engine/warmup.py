"""Ahead-of-time compilation of the kernels that denoising and training use."""

import os
import subprocess
import sys
from pathlib import Path

from gainhmm.engine.hmm.expectation import accumulate_statistics
from gainhmm.engine.runtime.cache import PORTABLE_CPU, PORTABLE_TARGET, find_writable_directory, get_cache_directories
from gainhmm.engine.stream import denoise_samples
from gainhmm.errors import GainHmmError

_KERNELS = (denoise_samples, accumulate_statistics)


def load_kernels() -> None:
    """Load each kernel from the cache, or compile it."""
    for kernel in _KERNELS:
        kernel.load()


def warm_up() -> Path:
    """Compile for this CPU and for the portable target. Return the cache directory that contains the code."""
    directory = find_writable_directory()
    if directory is None:
        raise GainHmmError(
            f"{get_cache_directories()[0]} is not writable. Set NUMBA_CACHE_DIR to a writable directory."
        )
    # Numba fixes its target at import time, so each target needs a process. They search only `directory`.
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory.parent)}
    command = [sys.executable, "-P", "-c", f"from {__name__} import load_kernels; load_kernels()"]
    for target in ({}, PORTABLE_TARGET):
        if subprocess.run(command, env=environment | target, check=False).returncode:
            raise GainHmmError("Compilation failed with the error above.")
    if not all((directory / f"{kernel.cache_key}-{PORTABLE_CPU}.code").exists() for kernel in _KERNELS):
        raise GainHmmError(f"The compiled code could not be saved in {directory}. Check the free disk space.")
    return directory
