"""Take background noise out of speech, in recordings and live streams."""

import ast as _ast
from importlib import import_module as _import_module
from pathlib import Path as _Path
from typing import TYPE_CHECKING, Any

# The public names. At run time each is imported on first use: importing Numba takes longer than `gainhmm --help` may.
if TYPE_CHECKING:
    from gainhmm import paper as paper
    from gainhmm.analysis import AudioAnalysis as AudioAnalysis
    from gainhmm.analysis import analyze_audio as analyze_audio
    from gainhmm.analysis import analyze_files as analyze_files
    from gainhmm.denoiser import Denoiser as Denoiser
    from gainhmm.denoiser import denoise as denoise
    from gainhmm.errors import GainHmmError as GainHmmError
    from gainhmm.evaluation import score as score
    from gainhmm.files import denoise_file as denoise_file
    from gainhmm.files import denoise_files as denoise_files
    from gainhmm.frame_statistics import Tracks as Tracks
    from gainhmm.models import NoiseModel as NoiseModel
    from gainhmm.models import SpeechModel as SpeechModel
    from gainhmm.models import load_model as load_model
    from gainhmm.presets import PRESETS as PRESETS
    from gainhmm.presets import Preset as Preset
    from gainhmm.tracks import track as track
    from gainhmm.training import train_noise as train_noise
    from gainhmm.training import train_speech as train_speech


def _parse_exports() -> dict[str, str]:
    """Map each name in the TYPE_CHECKING block above to the module that it is imported from."""
    block = next(node for node in _ast.parse(_Path(__file__).read_bytes()).body if isinstance(node, _ast.If))
    imports = [node for node in block.body if isinstance(node, _ast.ImportFrom)]
    return {alias.name: str(node.module) for node in imports for alias in node.names}


_EXPORTS = _parse_exports()
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'gainhmm' has no attribute {name!r}")
    is_subpackage = _EXPORTS[name] == __name__
    value = _import_module(f"{__name__}.{name}") if is_subpackage else getattr(_import_module(_EXPORTS[name]), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return __all__
