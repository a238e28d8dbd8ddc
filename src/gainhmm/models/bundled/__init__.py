"""The models that come with the package. `recipes/` rebuilds them, and `CREDITS.md` names their data."""

from functools import cache
from pathlib import Path

from gainhmm.models.hmm import SpeechModel, load_model

DIRECTORY = Path(__file__).parent


@cache
def load_bundled_speech(name: str) -> SpeechModel:
    model = load_model(DIRECTORY / f"speech-{name}.npz")
    assert isinstance(model, SpeechModel)
    return model


def get_weights_path(name: str) -> Path:
    """Return the path of a weight file of the filter stage. `name` is a bundled name, or a path that ends in .npz."""
    return Path(name) if name.endswith(".npz") else DIRECTORY / f"{name}.npz"
