from pathlib import Path

import pytest

from gainhmm.engine.warmup import load_kernels

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The directory of recorded speech and noise, which is not part of the repository."""
    if not DATA.is_dir():
        pytest.skip("needs ../shared/data")
    return DATA


@pytest.fixture(scope="session", autouse=True)
def compiled_kernels():
    """So that no test's output or timing depends on being the first to need the engine."""
    load_kernels()
