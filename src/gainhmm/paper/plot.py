"""The noise gain that the system tracks on white-2, against the true one."""

from pathlib import Path

import numpy as np

from gainhmm.audio_io.atomic import atomic_path
from gainhmm.engine.runtime.memory import Float64Array
from gainhmm.errors import needs_extra
from gainhmm.paper.experiment import Experiment
from gainhmm.paper.narrowband import RATE
from gainhmm.paper.noises import make_envelope
from gainhmm.tracks import track

with needs_extra("paper"):
    from matplotlib.figure import Figure

_PLOT_DURATION_S = 10.0  # from the start of the second utterance


def track_noise_levels(experiment: Experiment) -> tuple[Float64Array, dict[str, Float64Array]]:
    """Return frame times in seconds, and the level of white-2 in dB: true, and as the system and Ref. A estimate it."""
    noise, methods, levels = experiment.noises["white-2"].added, experiment.get_presets(), {}
    start = experiment.speech.scored_slices[0].start / RATE
    noisy = experiment.mix_noise("white-2")[: round((start + _PLOT_DURATION_S) * RATE)]
    for name in ("Sys.", "Ref. A"):
        preset = methods[name]
        model, speech = experiment.train_noise_model("white-2", preset), experiment.get_speech_model(preset)
        tracks = track(noisy, RATE, preset=preset, noise=model, speech=speech)
        levels[name] = tracks.noise_level[tracks.time >= start].astype(float)
    times, envelope = tracks.time[tracks.time >= start], make_envelope(len(noise)) ** 2
    true_power = np.mean(noise**2) / envelope.mean() * envelope[np.rint(times * RATE).astype(int)]
    return times, levels | {"true": 10 * np.log10(true_power)}


def write_plot(experiment: Experiment, path: Path) -> None:
    times, levels = track_noise_levels(experiment)
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(1, 4))
    samples = np.arange(round(times[0] * RATE), round(times[-1] * RATE))
    top.plot(samples / RATE, experiment.speech.samples[samples], color="#888888", linewidth=0.4)
    top.set(ylabel="Speech", yticks=[], title=f"The noise gain in white-2, at {experiment.snr_db:g} dB SNR")
    bottom.plot(times, levels["true"], color="black", linewidth=2, label="True")
    bottom.plot(times, levels["Sys."], color="#d55e00", linewidth=1.2, label="Tracked by the system")
    bottom.plot(times, levels["Ref. A"], color="#0072b2", linestyle="--", label="Minimum statistics (Ref. A and B)")
    bottom.set(xlabel="Time (s)", ylabel="Noise level (dB re full scale)", xlim=(times[0], times[-1]))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=100)
