"""Test the possible causes of the gap to the paper's Table 1, one at a time, on development audio.

The baseline resembles the table's own set-up. Its test speakers and noises are taken from the training directories, and
its babble is mixed from the corpus. Each variant changes one thing, for the references too where it applies to them.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import PropertyMock, patch

import numpy as np
import soundfile

import gainhmm
from benchmarks import page
from gainhmm.models.autoregression import fit_ar
from gainhmm.paper.experiment import LIKELIHOOD_SCALE, MEASURES, Experiment
from gainhmm.paper.markdown import format_markdown_table
from gainhmm.paper.narrowband import RATE
from gainhmm.paper.noises import Noise, make_noises
from gainhmm.paper.published import SNR_DB
from gainhmm.paper.utterances import UTTERANCE_COUNT, load_utterances
from gainhmm.training.noise import normalize_level
from gainhmm.training.preparation import prepare_training
from recipes.corpus.reader import Corpus
from recipes.mixing.signals import SignalGenerator, normalize_power

_UTTERANCE_S = 5
_TALKER_COUNT = 30
_BABBLE_TRAINING_S = (10, 60, 300)
_DRY_SOURCE, _DRY_TEST_SPEAKER_COUNT, _DRY_TRAINING_S = "voicebank", 8, 3720
_REFERENCES = ("Ref. A", "Ref. B", "Ref. C")

Scores = dict[tuple[str, str], float]  # by (measure, noise)


@dataclass(frozen=True)
class ExcitationVarianceExperiment(Experiment):
    """The system's noise gain has the variance of the log excitation variances, as section 4.1 defines it."""

    has_unit_excitation: bool = False  # whether a component also loses its own level, so that none is counted twice

    def train_noise_model(self, kind: str, preset: gainhmm.Preset) -> gainhmm.NoiseModel | None:
        model, prepared = (
            super().train_noise_model(kind, preset),
            prepare_training("noise", (self.noises[kind].training, RATE), 1, 1, 0, preset),
        )
        frames = np.concatenate([normalize_level(power, prepared.bands, preset.ar_order) for power in prepared.clips])
        spectra = fit_ar(model.spectra.reshape(model.weights.size, -1), preset.ar_order)[0].reshape(model.spectra.shape)
        variance = np.log(fit_ar(frames, preset.ar_order)[1]).var()
        return replace(
            model, gain_variance=np.float32(variance), spectra=spectra if self.has_unit_excitation else model.spectra
        )


def mix_babble(corpus: Corpus, rng: np.random.Generator, duration_s: float) -> np.ndarray:
    """Return `_TALKER_COUNT` voices of equal level. Each is another speaker every 10 s."""
    generator, clips = (
        SignalGenerator(rng, RATE),
        [x for x in corpus.speech.clips if x.recording.source == "speechocean762"],
    )
    turn_count, turn_length = int(duration_s // 10) + 2, 10 * RATE

    def make_voice() -> np.ndarray:
        turns = (generator.read_excerpt([generator.draw_item(clips)], turn_length) for _ in range(turn_count))
        return np.concatenate(list(map(normalize_power, turns)))[rng.integers(turn_length) :][: int(duration_s * RATE)]

    return sum(make_voice() for _ in range(_TALKER_COUNT)).astype(float)


def create_experiment(training: list, tests: list[np.ndarray], data: Path, babble: np.ndarray) -> Experiment:
    """`tests` are utterances at 16 kHz. The start of `babble` is mixed in, and its end trains the model."""
    with TemporaryDirectory() as directory:
        paths = [Path(directory, f"{index}.wav") for index in range(len(tests))]
        for path, samples in zip(paths, tests, strict=True):
            soundfile.write(path, samples[: _UTTERANCE_S * 16000], 16000)
        speech = load_utterances(paths)
    noises = make_noises({"white": [], "traffic": sorted((data / "noise/train/traffic").iterdir())}, speech.samples)
    added = babble[: len(speech.samples)]
    noises["babble"] = Noise(babble[-_BABBLE_TRAINING_S[0] * RATE :], added * noises["white"].added.std() / added.std())
    return Experiment(training, speech, noises, SNR_DB, 0)


def score_preset(experiment: Experiment, preset: gainhmm.Preset, kinds: list[str] | None = None) -> Scores:
    outputs = {kind: experiment.denoise_mixture(kind, preset) for kind in kinds or experiment.noises}
    return {(name, kind): experiment.compute_mean_score(x, name) for kind, x in outputs.items() for name in MEASURES}


def score_references(experiment: Experiment) -> dict[str, Scores]:
    return {name: score_preset(experiment, experiment.get_presets()[name]) for name in _REFERENCES}


def run_variants(corpus: Corpus, data: Path) -> Iterator[tuple[str, Scores, dict[str, Scores]]]:
    """Yield each variant's name, the system's scores, and those of the references."""
    rng, system = np.random.default_rng(0), gainhmm.PRESETS["paper"]
    babble = mix_babble(corpus, rng, UTTERANCE_COUNT * _UTTERANCE_S + max(_BABBLE_TRAINING_S))
    test_paths = sorted((data / "speech/train/librispeech").iterdir())[::15][:UTTERANCE_COUNT]  # one for each speaker
    training = [path for path in sorted((data / "speech/train").rglob("*.flac")) if path not in test_paths]
    baseline = create_experiment(training, [soundfile.read(path)[0] for path in test_paths], data, babble)
    scores, references = score_preset(baseline, system), score_references(baseline)
    yield "Baseline", scores, references

    clips = [each for each in corpus.speech.clips if each.recording.source == _DRY_SOURCE]
    speakers = sorted({each.recording.group for each in clips})[:_DRY_TEST_SPEAKER_COUNT]
    tests = [[x.samples for x in clips if x.recording.group == name][i] for i in range(2) for name in speakers]
    others = [clips[i] for i in rng.permutation(len(clips)) if clips[i].recording.group not in speakers]
    count = np.searchsorted(np.cumsum([len(each.samples) / each.rate for each in others]), _DRY_TRAINING_S)
    dry = create_experiment([(each.samples, each.rate) for each in others[:count]], tests, data, babble)
    dry_references = score_references(dry)
    yield "1. Dry studio speech", score_preset(dry, system), dry_references

    for duration_s in _BABBLE_TRAINING_S[1:]:
        noise = replace(baseline.noises["babble"], training=babble[-duration_s * RATE :])
        longer = replace(baseline, noises=baseline.noises | {"babble": noise})
        ref_c = references["Ref. C"] | score_preset(longer, longer.get_presets()["Ref. C"], ["babble"])
        yield (
            f"2. {duration_s} s of babble",
            scores | score_preset(longer, system, ["babble"]),
            references | {"Ref. C": ref_c},
        )

    for name, has_unit_excitation in {
        "3. Variance of section 4.1": False,
        "3. The same, unit excitation": True,
    }.items():
        variant = ExcitationVarianceExperiment(**vars(baseline), has_unit_excitation=has_unit_excitation)
        yield name, score_preset(variant, system), references

    yield "4. No floor on the noise level", score_preset(baseline, replace(system, noise_level_floor=False)), references
    model = baseline.get_speech_model(system)
    first_state = np.eye(model.states)[np.argmin(model.gain_mean.mean(axis=1))]  # training clips start with a pause
    with patch.object(
        gainhmm.SpeechModel,
        "stationary_distribution",
        PropertyMock(return_value=0.99 * first_state + 0.01 / model.states),
    ):
        restarted = replace(baseline, speech_models={key: replace(x) for key, x in baseline.speech_models.items()})
        yield "4. Starting in the pause state", score_preset(restarted, system), references

    scaled = replace(system, likelihood_scale=LIKELIHOOD_SCALE)
    yield f"Likelihood × {LIKELIHOOD_SCALE}", score_preset(baseline, scaled), references
    yield f"Likelihood × {LIKELIHOOD_SCALE}, dry speech", score_preset(dry, scaled), dry_references


def format_row(name: str, scores: Scores, references: dict[str, Scores]) -> list[str]:
    leads = {row: score - max(each[row] for each in references.values()) for row, score in scores.items()}
    cells = (" / ".join(f"{leads[measure, kind]:+.2f}" for measure in MEASURES) for kind in ("traffic", "babble"))
    row = [name, str(sum(lead > 0 for lead in leads.values())), *cells]
    print(row, {key: round(value, 2) for key, value in leads.items() if value <= 0}, flush=True)
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the output of recipes.corpus")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="contains speech/train, noise/train")
    arguments = parser.parse_args()
    rows = [format_row(*each) for each in run_variants(Corpus(arguments.corpus, is_held_out=False), arguments.data)]
    table = format_markdown_table(["Variant", "Rows led, of 12", "Lead on traffic", "Lead on babble"], rows)
    page.publish("causes", table, page=page.PAGE.with_name("paper.md"))
