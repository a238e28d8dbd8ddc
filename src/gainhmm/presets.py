"""Presets: named sets of values for the engine and the trainers."""

import math
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, Literal, cast, get_args

from gainhmm.errors import GainHmmError

GainPrior = Literal["log-normal", "rigid", "flat"]  # trained, fixed, or uninformative
NoiseSource = Literal["model", "minimum statistics", "blind"]  # "blind" is online noise estimation
Adaptation = Literal["continuous", "in pauses", "none"]

FIXED_GAIN_VARIANCES = {"rigid": 1e-4, "flat": 1e3}  # of the log gain, under the priors that are not trained

# Every tuned constant that affects the paper's system or its references. They are fixed here, so that a change to the
# engine's defaults, which are tuned for the other presets, does not change the paper's results.
_PAPER_TUNING = (
    ("subtraction_floor", 0.0486),
    ("fit_weight", 0.126),
    ("overshoot_weight", 4.52),
    ("max_noise_log_error", 1.21),
    ("presence_slope", 8.52),
    ("tracker_variance", 0.167),
)


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """The kind and the default sizes of the models that are trained for a preset."""

    speech_states: int = 8
    speech_mixtures: int = 16
    noise_states: int = 3
    noise_mixtures: int = 3
    ar_order: int | None = 10  # of both models, which are then trained at 8 kHz; None for free spectra up to 8 kHz


@dataclass(frozen=True, kw_only=True)
class EngineVariant:
    """Internal switches, for the bundled presets, tuning and ablations. They are not part of the public API."""

    iterations: int = 12  # Newton steps for eq. 11
    speech_hmm: bool = True
    weights: str | None = None  # of the filter stage: a bundled name or a path; None for the HMM's Wiener filter
    look_ahead: bool = False
    cancel_tones: bool = False  # before a mask; the dual-path network's own delay leaves no time for it
    has_speaker_inputs: bool = False  # whether `weights` are trained for `suppress_background_speech`
    music_weights: str | None = None  # as `weights`; the detector needs the delay of `look_ahead` and `cancel_tones`
    tuning: tuple[tuple[str, float], ...] = _PAPER_TUNING  # overrides of `engine.builder.DEFAULT_TUNING`


@dataclass(frozen=True, kw_only=True)
class RuntimeSettings:
    """The values that the engine is built from."""

    noise_memory: float = 0.9  # the forgetting factor of eq. 25
    speech_memory: float = 0.99  # the forgetting factor of eq. 26
    likelihood_scale: float = 1.0  # below 1, compensates for the correlation between the bins of a windowed frame
    speech_gain: GainPrior = "log-normal"
    noise_gain: GainPrior = "log-normal"
    noise_source: NoiseSource = "model"
    adaptation: Adaptation = "continuous"
    noise_level_floor: bool = True  # whether the quietest recent frame bounds eq. 25 from below; not in the paper
    speech_level_db: float | None = None  # the active speech level in dB re full scale, if it is known in advance
    engine: EngineVariant = field(default=EngineVariant(), repr=False)

    @property
    def online_noise_estimation(self) -> bool:
        """Whether the engine uses mel bands and preselection, and estimates the noise from the input."""
        return self.noise_source == "blind"


@dataclass(frozen=True, kw_only=True)
class Preset(RuntimeSettings, TrainingSettings):
    """Settings for the engine and the trainers. The defaults are the paper's; vary them with `dataclasses.replace`."""

    name: str = "paper"
    max_attenuation_db: float = math.inf  # the default of that option, which sets the residual noise ε of eq. 13

    def __post_init__(self) -> None:
        def is_between(value: Any, low: float, high: float, number_type: type = Real) -> bool:
            return isinstance(value, number_type) and low <= cast(float, value) <= high

        engine = self.engine
        rules = {
            "noise_memory": (is_between(self.noise_memory, 0, 1), "from 0 to 1"),
            "speech_memory": (is_between(self.speech_memory, 0, 1), "from 0 to 1"),
            "likelihood_scale": (is_between(self.likelihood_scale, 1e-3, 100), "from 0.001 to 100"),
            "ar_order": (self.ar_order is None or is_between(self.ar_order, 1, 64, Integral), "None, or from 1 to 64"),
            "speech_gain": (self.speech_gain in get_args(GainPrior), f"one of {get_args(GainPrior)}"),
            "noise_gain": (self.noise_gain in get_args(GainPrior), f"one of {get_args(GainPrior)}"),
            "noise_source": (self.noise_source in get_args(NoiseSource), f"one of {get_args(NoiseSource)}"),
            "adaptation": (self.adaptation in get_args(Adaptation), f"one of {get_args(Adaptation)}"),
            "noise_level_floor": (isinstance(self.noise_level_floor, bool), "True or False"),
            "speech_level_db": (is_between(self.speech_level_db or 0, -200, 200), "None, or within ±200"),
            "iterations": (is_between(engine.iterations, 0, 1000, Integral), "from 0 to 1000"),
            "weights": (self.online_noise_estimation or engine.weights is None, 'None unless noise_source is "blind"'),
            "look_ahead": (engine.look_ahead in (False, bool(engine.weights)), "False, or True if weights is set"),
        }
        values = vars(self) | vars(engine)
        for name, (is_valid, requirement) in rules.items():
            if not is_valid:
                raise GainHmmError(f"A preset's {name} must be {requirement}, not {values[name]!r}.")


PresetOption = str | Preset


def replace_engine(preset: Preset, **changes: Any) -> Preset:
    """Return `preset` with `changes` applied to the fields of its `EngineVariant`."""
    return replace(preset, engine=replace(preset.engine, **changes))


def replace_tuning(preset: Preset, **constants: float) -> Preset:
    """Return `preset` with the named tuned `constants` overridden, in addition to its own overrides."""
    return replace_engine(preset, tuning=tuple((dict(preset.engine.tuning) | constants).items()))


_FAST = Preset(
    name="fast",
    max_attenuation_db=40.0,
    noise_memory=0.935,
    speech_memory=0.928,
    likelihood_scale=0.282,
    speech_states=16,
    speech_mixtures=16,
    ar_order=None,
    noise_source="blind",
    # The regression compensates for a mismatched noise model less well than a network does.
    engine=EngineVariant(iterations=2, weights="regression", tuning=(("half_confidence_distance", 0.45),)),
)
_LIVE = replace_engine(
    replace(_FAST, name="live"), weights="postfilter", has_speaker_inputs=True, tuning=(("high_band_noise_ratio", 0.0),)
)
_BEST = replace_engine(replace(_LIVE, name="best"), look_ahead=True, cancel_tones=True, music_weights="music")

PRESETS = {preset.name: preset for preset in (Preset(), _FAST, _LIVE, _BEST)}
RECORDING_PRESET = "best"  # the default for arrays and files
STREAM_PRESET = "live"  # the default for streams
STATISTICS_PRESET = "live"  # the default for frame statistics; `best` has the same network for them, and takes longer
AGENT_ATTENUATION_DB = 10.0  # the voice-agent adapters' default limit: see the word error rates in docs/benchmarks.md


def find_preset(preset: PresetOption) -> Preset:
    """Return `preset` itself, or the bundled preset with that name."""
    if isinstance(preset, Preset):
        return preset
    if not isinstance(preset, str) or preset not in PRESETS:
        raise GainHmmError(f"There is no preset {preset!r}. Choose one of {', '.join(PRESETS)}, or give a Preset.")
    return PRESETS[preset]
