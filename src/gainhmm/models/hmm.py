"""The two kinds of model. They contain none of the engine's tuning, so any model works with any preset at any rate."""

from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gainhmm.errors import GainHmmError
from gainhmm.models.archive import CorruptModelError, read_archive, write_archive
from gainhmm.models.autoregression import recover_ar_coefficients
from gainhmm.paths import PathName, check_path

FORMAT = 1
GRID_HZ = 31.25  # between the points of a model's spectra, which start at 0 Hz
HOP_S = 0.016  # between the frames that a model's transitions join
MAX_SHAPE = (64, 64, 769)  # states, mixtures, and points, which then reach 24 kHz
_MAX_SCALAR_BYTES = 256

Array = NDArray[np.floating[Any]]  # kept as float32


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Model:
    """An ergodic HMM with a mixture of zero-mean Gaussians in each state (eq. 2 and 5)."""

    kind: ClassVar[str]

    spectra: Array  # (states, mixtures, points): power at a gain of 1
    weights: Array  # (states, mixtures)
    transitions: Array  # (states, states): from the row's state to the column's
    history: Array = field(default_factory=lambda: np.zeros(0, np.float32))  # log-likelihood per frame, by iteration

    def __post_init__(self) -> None:
        for model_field in fields(self):
            array = np.array(getattr(self, model_field.name), np.float32)
            array.flags.writeable = False  # the engine's tables are cached by the model's identity
            object.__setattr__(self, model_field.name, array)
        if self.spectra.ndim != 3 or 0 in self.spectra.shape or self.spectra.shape[2] < 2:
            raise GainHmmError("A model's spectra must have the shape (states, mixtures, points).")
        if any(size > max_size for size, max_size in zip(self.spectra.shape, MAX_SHAPE, strict=True)):
            raise GainHmmError(f"A model's (states, mixtures, points) may be at most {MAX_SHAPE}.")
        for name, shape in self._get_expected_shapes().items():
            array = getattr(self, name)
            if array.shape != shape or not np.isfinite(array).all():
                raise GainHmmError(f"A model's {name} must be finite, and of shape {shape}.")
        for name in ("weights", "transitions"):
            if (array := getattr(self, name)).min() < 0 or not np.allclose(array.sum(axis=1), 1, atol=1e-3):
                raise GainHmmError(f"Each row of a model's {name} must be probabilities that sum to 1.")
        for name in ("spectra", "gain_variance"):
            if getattr(self, name).min() <= 0:
                raise GainHmmError(f"A model's {name} must be positive.")

    def _get_expected_shapes(self) -> dict[str, tuple[int, ...]]:
        shape = self.spectra.shape
        return {"spectra": shape, "weights": shape[:2], "transitions": shape[:1] * 2, "history": (self.history.size,)}

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.states} states of {self.mixtures} components, to {self.bandwidth:g} Hz>"

    @property
    def states(self) -> int:
        return self.spectra.shape[0]

    @property
    def mixtures(self) -> int:
        return self.spectra.shape[1]

    @property
    def bandwidth(self) -> float:
        """The highest frequency that the model covers, in Hz."""
        return (self.spectra.shape[2] - 1) * GRID_HZ

    @property
    def stationary_distribution(self) -> NDArray[np.float64]:
        """The fraction of time spent in each state, which also serves as the initial probabilities."""
        lazy = 0.5 * (self.transitions / self.transitions.sum(axis=1, keepdims=True, dtype=float) + np.eye(self.states))
        probabilities = np.linalg.matrix_power(lazy, 2**16).mean(axis=0) + 1e-9
        return probabilities / probabilities.sum()

    @property
    def ar_coefficients(self) -> Array | None:
        """The (states, mixtures, order + 1) polynomials of eq. 5, with a leading 1. None if the spectra are not AR."""
        coefficients = recover_ar_coefficients(self.spectra.reshape(-1, self.spectra.shape[2]))
        return None if coefficients is None else coefficients.reshape(self.states, self.mixtures, -1)

    def save(self, path: PathName) -> None:
        """Write the model to exactly this path. It replaces a model or an `.npz` file, and raises on any other file."""
        path = check_path(path, "path")
        check_save_path(path)
        header = {"format": FORMAT, "kind": self.kind, "bandwidth_hz": self.bandwidth, "hop_s": HOP_S}
        write_archive(
            path, header | {model_field.name: getattr(self, model_field.name) for model_field in fields(self)}
        )


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SpeechModel(Model):
    """Each component's gain is log-normal (eq. 4). With a bias of 0, active speech has a mean square of 1."""

    kind = "speech"

    gain_mean: Array  # (states, mixtures), natural log
    gain_variance: Array  # (states, mixtures)

    def _get_expected_shapes(self) -> dict[str, tuple[int, ...]]:
        return super()._get_expected_shapes() | dict.fromkeys(("gain_mean", "gain_variance"), self.spectra.shape[:2])


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class NoiseModel(Model):
    """All components share one log-normal gain (eq. 6), whose mean is found on line."""

    kind = "noise"

    gain_variance: Array  # ()

    def _get_expected_shapes(self) -> dict[str, tuple[int, ...]]:
        return super()._get_expected_shapes() | {"gain_variance": ()}


def check_save_path(path: Path) -> None:
    """Raise if saving a model at `path` would replace a file of another type, such as the training audio."""
    with suppress(OSError):  # writing reports the cause
        if path.suffix != ".npz" and path.is_file() and path.stat().st_size:
            try:
                load_model(path)
            except CorruptModelError:
                raise GainHmmError(f"{path}: exists and is not a model; save to a name that ends in .npz.") from None


def load_model(path: PathName) -> SpeechModel | NoiseModel:
    """Read a file that a model's `save` wrote. No code in it is ever run."""
    path = check_path(path, "path")
    arrays = read_archive(path)
    try:
        version = _get_scalar(arrays, "format", "iu")
        if version <= FORMAT:
            return _create_model(arrays, version)
    except (ValueError, GainHmmError) as error:
        raise CorruptModelError.from_cause(path, error) from error
    raise GainHmmError(f"{path}: has model format {version}, and this release reads up to {FORMAT}. Upgrade gainhmm.")


def _create_model(arrays: dict[str, NDArray[Any]], version: int) -> SpeechModel | NoiseModel:
    kind = _get_scalar(arrays, "kind", "U")
    model_type: Any = {"speech": SpeechModel, "noise": NoiseModel}.get(kind)
    if model_type is None:
        raise ValueError(f"its kind is {kind!r}")
    field_names = [model_field.name for model_field in fields(model_type)]
    if mismatched_names := arrays.keys() ^ {"format", "kind", "hop_s", "bandwidth_hz", *field_names}:
        raise ValueError(f"missing or unknown members: {sorted(mismatched_names)}")
    for name in field_names:
        if arrays[name].dtype.kind not in "if" or arrays[name].itemsize not in (4, 8):
            raise ValueError(f"{name} has the dtype {arrays[name].dtype}")
    with np.errstate(over="ignore", invalid="ignore"):  # the model's own checks reject what is not finite
        model = model_type(**{name: arrays[name] for name in field_names})
    header = version, _get_scalar(arrays, "hop_s", "f"), _get_scalar(arrays, "bandwidth_hz", "if")
    if header != (FORMAT, HOP_S, model.bandwidth):
        raise ValueError(f"its format, hop_s and bandwidth_hz are {header}")
    return model


def _get_scalar(arrays: dict[str, NDArray[Any]], name: str, dtype_kinds: str) -> Any:
    array = arrays.get(name)
    if array is None or array.shape or array.dtype.kind not in dtype_kinds or array.itemsize > _MAX_SCALAR_BYTES:
        raise ValueError(f"{name} is missing, or not a scalar of the expected type")
    return array.item()
