"""A model's spectra, gain priors, mixture weights and transitions, as a figure."""

from pathlib import Path

import numpy as np

from gainhmm.audio_io.atomic import atomic_path
from gainhmm.errors import GainHmmError, needs_extra
from gainhmm.models import NoiseModel, SpeechModel

with needs_extra("paper"):
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

_SUFFIXES = (".png", ".svg", ".pdf")
_DB_PER_LOG_POWER = 10 / np.log(10)
_COLOR = "#0072b2"


def plot_model(model: SpeechModel | NoiseModel) -> Figure:
    """Return a Matplotlib figure. Its three left panels have a column for each component, grouped by state."""
    figure = Figure(figsize=(13, 7.5), layout="constrained")
    figure.suptitle(f"{model.kind.capitalize()} model: {model.states} states of {model.mixtures} components")
    grid = figure.add_gridspec(1, 2, width_ratios=(2.3, 1))
    left, right = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    spectra_axes, gain_axes, weight_axes = left.subplots(3, sharex=True, height_ratios=(3, 2, 1))
    positions = (np.arange(model.weights.size) + 0.5) / model.mixtures - 0.5  # state n spans n ± 0.5

    spectra_db = 10 * np.log10(model.spectra.reshape(len(positions), -1).T)
    extent = (-0.5, model.states - 0.5, 0, model.bandwidth)
    image = spectra_axes.imshow(spectra_db, origin="lower", aspect="auto", extent=extent, interpolation="nearest")
    spectra_axes.set(title="Spectra at a gain of 0 dB", ylabel="Frequency (Hz)")
    left.colorbar(image, ax=spectra_axes, label="Power (dB)", pad=0.01)

    is_speech = isinstance(model, SpeechModel)
    means = model.gain_mean.ravel() if isinstance(model, SpeechModel) else np.zeros(len(positions))
    deviations = np.broadcast_to(np.sqrt(model.gain_variance).ravel(), means.shape)
    gain_axes.errorbar(positions, _DB_PER_LOG_POWER * means, _DB_PER_LOG_POWER * deviations, fmt=".", color=_COLOR)
    origin = "speech bias" if is_speech else "tracked mean"
    gain_axes.set(title="Gain priors: mean ± standard deviation", ylabel=f"dB re the {origin}")

    weight_axes.bar(positions, model.weights.ravel(), 0.8 / model.mixtures, color=_COLOR)
    weight_axes.set(title="Mixture weights", xlabel="State")
    for axes in (spectra_axes, gain_axes, weight_axes):
        for boundary in np.arange(model.states - 1) + 0.5:
            axes.axvline(boundary, color="white" if axes is spectra_axes else "#cccccc", linewidth=0.8)

    transition_axes = right.subplots()
    image = transition_axes.imshow(model.transitions, vmin=0, vmax=1, cmap="Blues")
    transition_axes.set(title="Transitions", xlabel="To state", ylabel="From state")
    right.colorbar(image, ax=transition_axes, label="Probability", location="bottom")
    for axis in (weight_axes.xaxis, transition_axes.xaxis, transition_axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def write_model_plot(model: SpeechModel | NoiseModel, path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise GainHmmError(f"The plot's name must end in one of {', '.join(_SUFFIXES)}, got {path}.")
    with atomic_path(path) as temporary_path:
        plot_model(model).savefig(temporary_path, dpi=100)
