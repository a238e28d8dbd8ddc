"""The options of every function that denoises: their validation, and the loading of the models that they name."""

import math
import tempfile
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gainhmm.audio_io import find_audio
from gainhmm.errors import GainHmmError
from gainhmm.models import Model, NoiseModel, SpeechModel, load_model
from gainhmm.models.bundled import load_bundled_speech
from gainhmm.presets import PRESETS, Preset, find_preset
from gainhmm.presets import PresetOption as PresetOption
from gainhmm.samples import Audio

NoiseOption = NoiseModel | str | PathLike[str] | tuple[Audio, float] | None
SpeechOption = SpeechModel | str | PathLike[str] | None

MAX_PIPE_BYTES = 2**30  # of a model or noise recording that is read from a pipe


@dataclass(frozen=True)
class Options:
    """Validated options, with their models loaded."""

    preset: Preset
    noise: NoiseModel | None
    speech: SpeechModel | None  # None for the bundled model, which need not be sent to other processes
    max_attenuation_db: float
    suppress_background_speech: bool
    preserve_music: bool
    thread_count: int = 1  # for the windows of a bidirectional dual-path network; more than 1 adds to the latency

    @property
    def speech_model(self) -> SpeechModel:
        if self.speech:
            return self.speech
        suffix = "" if self.preset.speech_gain == "log-normal" else f"-{self.preset.speech_gain}"
        return load_bundled_speech(f"paper{suffix}" if self.preset.ar_order else "fast")

    @property
    def residual_gain(self) -> float:
        """ε of eq. 13."""
        return 10 ** (-self.max_attenuation_db / 20)


def resolve_options(
    preset: PresetOption,
    noise: NoiseOption = None,
    speech: SpeechOption = None,
    max_attenuation_db: Any = None,
    suppress_background_speech: Any = False,
    preserve_music: Any = None,
) -> Options:
    """Validate the options of `Denoiser`, and load or train the models that they name."""
    preset = find_preset(preset)
    limit_db = preset.max_attenuation_db if max_attenuation_db is None else max_attenuation_db
    if not isinstance(limit_db, Real) or math.isnan(limit_db) or limit_db < 0:
        raise GainHmmError(f"The attenuation limit must be a number of dB from 0 to inf, not {limit_db!r}.")
    if noise is not None and preset.noise_source == "minimum statistics":
        raise GainHmmError(f"The preset {preset.name!r} finds the noise by minimum statistics: give it no noise model.")
    has_music_detector = preset.engine.music_weights is not None
    suppress_background_speech = _check_flag(
        "suppress_background_speech",
        suppress_background_speech,
        preset,
        preset.engine.has_speaker_inputs,
        "'live' or 'best'",
    )
    preserve_music = has_music_detector if preserve_music is None else preserve_music
    preserve_music = _check_flag("preserve_music", preserve_music, preset, has_music_detector, "'best'")
    noise_model, speech_model = _resolve_model(noise, NoiseModel, preset), _resolve_model(speech, SpeechModel, preset)
    options = Options(preset, noise_model, speech_model, float(limit_db), suppress_background_speech, preserve_music)
    if speech_model is None:
        _check_bundled_size(preset, options.speech_model)
    return options


def _check_flag(name: str, value: Any, preset: Preset, is_supported: bool, supporting_presets: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise GainHmmError(f"{name} must be True or False, not {value!r:.60}.")
    if value and not is_supported:
        raise GainHmmError(f"The preset {preset.name!r} does not have the option {name}. Use {supporting_presets}.")
    return bool(value)


def _check_bundled_size(preset: Preset, model: SpeechModel) -> None:
    """Raise if `preset` has training settings that were changed, and that the bundled `model` would ignore."""
    original, size = PRESETS.get(preset.name, PRESETS["paper"]), (preset.speech_states, preset.speech_mixtures)
    known_sizes = (model.states, model.mixtures), (original.speech_states, original.speech_mixtures)
    if size not in known_sizes or preset.ar_order not in (None, Preset.ar_order):
        raise GainHmmError(
            f"No bundled speech model has speech_states={size[0]}, speech_mixtures={size[1]} and "
            f"ar_order={preset.ar_order}. Train one with train_speech(..., preset=preset), and pass it as `speech`."
        )


def _resolve_model(option: Any, model_type: type[Model], preset: Preset) -> Any:
    kind = model_type.kind
    if option is None or isinstance(option, model_type):
        return option
    if isinstance(option, Model):
        raise GainHmmError(f"A {option.kind} model was given where a {kind} model is needed.")
    if kind == "noise" and isinstance(option, tuple):
        return _train_noise(option, preset)
    if not isinstance(option, str | PathLike):
        expected = "a model, a path or an (audio, rate) pair" if kind == "noise" else "a model or a path"
        raise GainHmmError(f"`{kind}` must be {expected}, not {type(option).__name__}: see train_{kind}.")
    path = Path(option)
    try:
        if path.is_fifo():
            model = _load_from_pipe(path, kind, preset)
        else:
            file_paths = find_audio(path) if kind == "noise" and path.is_dir() else [path]
            model = _load_cached(path, tuple(map(_get_file_version, file_paths)), kind, preset)
    except OSError as error:
        raise GainHmmError(f"{path}: cannot be read: {error.strerror}.") from error
    if not isinstance(model, model_type):
        raise GainHmmError(f"{path}: is a {model.kind} model, and a {kind} model is needed.")
    return model


def _get_file_version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(32)
def _load_cached(path: Path, file_versions: tuple[tuple[int, ...], ...], kind: str, preset: Preset) -> Model:
    """Cached until `file_versions` changes, so that streams that name the same path share one model and its tables."""
    return _load_or_train(path, kind, preset)


def _load_from_pipe(path: Path, kind: str, preset: Preset) -> Model:
    """Copy the pipe to a temporary file, because detecting the format and reading an archive both need to seek."""
    with tempfile.TemporaryDirectory(prefix="gainhmm-") as directory:
        copy_path = Path(directory) / path.name
        with path.open("rb") as pipe, copy_path.open("wb") as copy:
            while block := pipe.read(2**20):
                if copy.tell() + len(block) > MAX_PIPE_BYTES:
                    raise GainHmmError(f"{path}: a pipe may supply at most {MAX_PIPE_BYTES:,} bytes. Use a file.")
                copy.write(block)
        try:
            return _load_or_train(copy_path, kind, preset)
        except GainHmmError as error:
            raise GainHmmError(str(error).replace(str(copy_path), str(path))) from error


def _load_or_train(path: Path, kind: str, preset: Preset) -> Model:
    if kind == "speech" or (not path.is_dir() and _is_archive(path)):
        return load_model(path)
    return _train_noise(path, preset)


def _train_noise(source: Any, preset: Preset) -> NoiseModel:
    from gainhmm.training import train_noise  # imports soxr and click, which denoising does not need

    return train_noise(source, preset=preset)


def _is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK" or path.suffix == ".npz"
