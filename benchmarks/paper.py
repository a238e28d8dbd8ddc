"""python -m benchmarks.paper: every measured figure of docs/paper.md, and its plot."""

import logging
import time
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np

import gainhmm
from benchmarks.options import data_option
from benchmarks.page import PAGE as BENCHMARKS
from benchmarks.page import publish
from gainhmm.cores import count_cores
from gainhmm.engine.warmup import load_kernels
from gainhmm.paper.experiment import Experiment, prepare_experiment
from gainhmm.paper.listening.pairs import format_objective_scores, process_mixtures
from gainhmm.paper.markdown import format_markdown_table
from gainhmm.paper.plot import write_plot
from gainhmm.paper.published import TABLE_1
from gainhmm.paper.results import PLOT_NAME
from gainhmm.paper.table import measure_table

PAGE = BENCHMARKS.with_name("paper.md")


def _measure_residual_noise_db(experiment: Experiment, kind: str, preset: gainhmm.Preset) -> float:
    """Return the output level relative to the noise, in the hops where the speech is 20 dB or more under the noise."""
    hops = np.arange(0, len(experiment.speech.samples), 128)
    signals = experiment.speech.samples, experiment.noises[kind].added, experiment.denoise_mixture(kind, preset)
    speech, noise, output = (np.add.reduceat(x**2, hops) for x in signals)
    pauses = speech < 0.01 * noise
    return 10 * np.log10(output[pauses].sum() / noise[pauses].sum())


def _format_residual_noise(experiment: Experiment) -> str:
    methods, columns = experiment.get_presets(), ("Sys.", "Ref. C", "Scaled")
    rows = (
        [kind, *(f"{_measure_residual_noise_db(experiment, kind, methods[name]):.1f}" for name in columns)]
        for kind in experiment.noises
    )
    return format_markdown_table(["Noise left in pauses, dB", *columns], rows)


def _format_unclipped_ssnr(experiment: Experiment) -> str:
    rows = []
    with patch("gainhmm.evaluation.measures.SEGMENT_RANGE_DB", (-np.inf, np.inf)):
        for kind in experiment.noises:
            signals = experiment.mix_noise(kind), experiment.denoise_mixture(kind, gainhmm.PRESETS["paper"])
            (noisy, system), published = (
                (experiment.compute_mean_score(x, "SSNR") for x in signals),
                TABLE_1["SSNR", kind],
            )
            gains = f"{system - noisy:+.2f} ({published['Sys.'] - published['Noisy']:+.2f})"
            rows.append([kind, f"{noisy:.2f} ({published['Noisy']:.2f})", gains])
    return format_markdown_table(["SSNR with no limits, dB", "Noisy", "The system's gain"], rows)


@click.command()
@data_option
def main(data: Path) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    load_kernels()
    start_s = time.monotonic()
    experiment = prepare_experiment(data / "speech" / "train", data / "speech" / "test", data / "noise", {})
    publish("table-1", measure_table(experiment).format_markdown(), page=PAGE)
    write_plot(experiment, PAGE.parent / "images" / PLOT_NAME)
    cost = (
        f"The table and the plot take {time.monotonic() - start_s:.0f} s on {count_cores()} cores, training included."
    )
    publish("cost", cost, page=PAGE)
    publish("pauses", _format_residual_noise(experiment), page=PAGE)
    publish("unlimited", _format_unclipped_ssnr(experiment), page=PAGE)
    publish("objective", format_objective_scores(experiment, process_mixtures(experiment)), page=PAGE)


if __name__ == "__main__":
    main()
