"""The signals that listeners compare, and their objective scores."""

import math
from dataclasses import dataclass, replace

from gainhmm.engine.runtime.memory import Float64Array
from gainhmm.paper.evrc_suppressor import apply_high_pass, evrc
from gainhmm.paper.experiment import MEASURES, Experiment
from gainhmm.paper.markdown import format_markdown_table
from gainhmm.paper.postprocessor import postprocess
from gainhmm.presets import PRESETS

RESIDUAL_GAIN = 0.15  # ε of eq. 13, in the paper's listening test
PRESET = replace(PRESETS["paper"], max_attenuation_db=-20 * math.log10(RESIDUAL_GAIN))


@dataclass(frozen=True)
class Pair:
    noise: str
    system: Float64Array
    evrc: Float64Array


def process_mixtures(experiment: Experiment) -> list[Pair]:
    """Return one pair for each noise, with all utterances concatenated."""
    return [
        Pair(kind, postprocess(experiment.denoise_mixture(kind, PRESET)), evrc(experiment.mix_noise(kind)))
        for kind in experiment.noises
    ]


def split_into_utterances(experiment: Experiment, pairs: list[Pair]) -> list[Pair]:
    return [
        Pair(pair.noise, pair.system[indices], pair.evrc[indices])
        for pair in pairs
        for indices in experiment.speech.scored_slices
    ]


def format_objective_scores(experiment: Experiment, pairs: list[Pair]) -> str:
    """EVRC is scored against speech that has passed its high-pass filter, whose phase shift would count as error."""
    filtered = apply_high_pass(experiment.speech.samples)
    rows = (
        [
            pair.noise,
            *(
                f"{experiment.compute_mean_score(x, measure, clean):.2f}"
                for measure in MEASURES
                for x, clean in ((pair.system, None), (pair.evrc, filtered))
            ),
        ]
        for pair in pairs
    )
    header = ["Noise", *(f"{measure}, {name}" for measure in MEASURES for name in ("system", "EVRC"))]
    return f"Objective scores of the pairs. These are not listeners' ratings.\n\n{format_markdown_table(header, rows)}"
