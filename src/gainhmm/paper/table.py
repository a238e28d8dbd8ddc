"""Measuring Table 1."""

import logging
from collections.abc import Callable, Mapping

import numpy as np

from gainhmm.engine.runtime.memory import Float64Array
from gainhmm.errors import GainHmmError
from gainhmm.paper.experiment import MEASURES, Experiment, prepare_experiment
from gainhmm.paper.narrowband import RATE, mix_to_mono
from gainhmm.paper.published import SNR_DB, TABLE_1
from gainhmm.paper.results import TableResults
from gainhmm.paths import PathName, check_path
from gainhmm.presets import Preset
from gainhmm.samples import Audio

Method = Preset | Callable[[Float64Array, int, Float64Array], Audio]

_logger = logging.getLogger(__name__)


def run_table(
    training: PathName,
    test: PathName,
    noise: PathName,
    *,
    methods: Mapping[str, Method] | None = None,
    snr_db: float = SNR_DB,
    seed: int = 0,
) -> TableResults:
    """Train the models and measure Table 1, from the three directories of `gainhmm paper table`.

    Args:
        methods: Additional columns, by name. Each is a `Preset`, or a function `method(noisy, rate, noise_sample)`
            that returns an array with the shape and timing of `noisy`. `noisy` is all utterances in one noise, and
            `noise_sample` is that noise's training segment. Both are float64, (samples,), at 8 kHz.
        snr_db: The input SNR.
        seed: Seeds the training of every model, and the synthesized white noise.
    """
    directories = check_path(training, "training"), check_path(test, "test"), check_path(noise, "noise")
    return measure_table(prepare_experiment(*directories, {}, snr_db=snr_db, seed=seed), methods)


def measure_table(experiment: Experiment, methods: Mapping[str, Method] | None = None) -> TableResults:
    methods = dict(methods or {})
    builtin_methods: dict[str, Method] = {"Noisy": lambda noisy, *_: noisy, **experiment.get_presets()}
    for name, method in methods.items():
        if not isinstance(name, str) or name in builtin_methods:
            raise GainHmmError(f"A name in methods must be a string other than {list(builtin_methods)}, got {name!r}.")
        if not (isinstance(method, Preset) or callable(method)):
            raise GainHmmError(f"methods[{name!r}] must be a Preset or a function, got {method!r:.60}.")
    scores = {}
    for name, method in (methods | builtin_methods).items():  # the caller's run first, so that they fail early
        _logger.info("Measuring the column %r.", name)
        for kind in experiment.noises:
            output = _run_method(experiment, kind, name, method)
            for measure in MEASURES:
                scores[measure, kind, name] = np.array(experiment.score_utterances(output, measure))
    by_row = {row: {name: scores[*row, name] for name in builtin_methods | methods} for row in TABLE_1}
    return TableResults(by_row, experiment.speech.paths[1:], experiment.snr_db, tuple(methods))


def _run_method(experiment: Experiment, kind: str, name: str, method: Method) -> Float64Array:
    if isinstance(method, Preset):
        return experiment.denoise_mixture(kind, method)
    noisy = experiment.mix_noise(kind)
    output = method(noisy, RATE, experiment.noises[kind].training.copy())
    if np.shape(output) != noisy.shape:
        raise GainHmmError(f"methods[{name!r}] must return the shape {noisy.shape}, got {np.shape(output)}.")
    try:
        return mix_to_mono(output, RATE)
    except GainHmmError as error:
        raise GainHmmError(f"methods[{name!r}] returned invalid audio: {error}") from error
