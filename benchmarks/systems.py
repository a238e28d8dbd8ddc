"""Everything that is scored: the unprocessed input, our presets and the peers."""

from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import gainhmm
from benchmarks.cache import compute_digest
from benchmarks.sets import Audio, Case, NoiseSample

# Nothing in these parts of the package changes what `denoise` returns.
_IRRELEVANT_DIRECTORIES = {"audio_io", "cli", "evaluation", "files", "integrations", "paper", "__pycache__"}


class System(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> str:
        """Changes whenever the output may."""

    def denoise(self, case: Case) -> Audio: ...


@dataclass(frozen=True)
class Unprocessed:
    name: str = "Unprocessed"
    fingerprint: str = "Unprocessed"

    def denoise(self, case: Case) -> Audio:
        return case.noisy


@dataclass(frozen=True)
class PresetSystem:
    name: str
    preset: gainhmm.Preset
    max_attenuation_db: float | None = None
    suppress_background_speech: bool = False

    @property
    def fingerprint(self) -> str:
        weights = Path(self.preset.engine.weights or "")  # a variant may name a file outside the package
        contents = weights.is_file() and compute_digest([weights.read_bytes()])
        return f"{astuple(self.preset)} {contents} {self._options} {compute_package_digest()}"

    @property
    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("max_attenuation_db", "suppress_background_speech")}

    def denoise(self, case: Case) -> Audio:
        noise = _train_noise_model(case.sample, self.preset) if case.sample else None
        return gainhmm.denoise(case.noisy, case.rate, preset=self.preset, noise=noise, **self._options)


UNPROCESSED = Unprocessed()
PAPER = PresetSystem("paper", gainhmm.PRESETS["paper"])  # it runs only with a noise model
OURS = {name: PresetSystem(name, preset) for name, preset in gainhmm.PRESETS.items() if name != PAPER.name}


@cache
def compute_package_digest() -> str:
    """A hash of gainhmm's source and weights."""
    root = Path(gainhmm.__file__).parent
    files = (
        path for path in sorted(root.rglob("*")) if _IRRELEVANT_DIRECTORIES.isdisjoint(path.relative_to(root).parts)
    )
    return compute_digest(path.read_bytes() for path in files if path.is_file())


@cache
def _train_noise_model(sample: NoiseSample, preset: gainhmm.Preset) -> "gainhmm.NoiseModel":
    return gainhmm.train_noise((sample.audio, sample.rate), preset=preset)
