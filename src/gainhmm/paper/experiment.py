"""The set-up of section 5: the test audio, the models trained for it, and the methods that are compared."""

import logging
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from pathlib import Path
from statistics import fmean

from gainhmm.denoiser import denoise
from gainhmm.engine.runtime.memory import Float64Array
from gainhmm.errors import GainHmmError
from gainhmm.evaluation.measures import UnscorableError, import_extra, raw_pesq, segmental_snr, snr
from gainhmm.models import NoiseModel, SpeechModel
from gainhmm.paper.narrowband import RATE
from gainhmm.paper.noises import Noise, find_noises, make_noises
from gainhmm.paper.published import SNR_DB
from gainhmm.paper.references import denoise_with_ideal_detector, reference, speech_level
from gainhmm.paper.utterances import Utterances, list_audio_files, load_utterances, select_utterances
from gainhmm.presets import PRESETS, Preset
from gainhmm.training import train_noise, train_speech

LIKELIHOOD_SCALE = 0.25  # of the column "Scaled"; a lower value weights the priors more against a frame's spectrum

MAX_SNR_DB = 60  # the input SNR may be this far from 0 dB in either direction

MEASURES = {
    "SNR": snr,
    "SSNR": lambda clean, x: segmental_snr(clean, x, RATE),
    "PESQ": lambda clean, x: raw_pesq(clean, x, RATE),
}

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Experiment:
    training_paths: list[Path]
    speech: Utterances
    noises: dict[str, Noise]
    snr_db: float
    seed: int
    speech_models: dict[Hashable, SpeechModel] = field(default_factory=dict)  # by training settings; filled lazily

    def get_presets(self) -> dict[str, Preset]:
        """Return the presets by column name."""
        level = speech_level(self.speech.samples, RATE)
        return {
            "Sys.": PRESETS["paper"],
            **{f"Ref. {name}": reference(name, speech_level_db=level) for name in "ABC"},
            "Scaled": replace(PRESETS["paper"], likelihood_scale=LIKELIHOOD_SCALE),
            "fast": PRESETS["fast"],
        }

    def mix_noise(self, kind: str) -> Float64Array:
        return self.speech.samples + self.noises[kind].added

    def get_speech_model(self, preset: Preset) -> SpeechModel | None:
        """Return the trained model, or None for a preset that is not the paper's, which uses its bundled model."""
        if preset.online_noise_estimation:
            return None
        key = preset.speech_gain, preset.speech_states, preset.speech_mixtures, preset.ar_order
        if key not in self.speech_models:
            paths = self.training_paths
            _logger.info("Training the speech model with %s gains on %d files.", preset.speech_gain, len(paths))
            self.speech_models[key] = train_speech(paths, preset=preset, seed=self.seed, progress=True)
        return self.speech_models[key]

    def train_noise_model(self, kind: str, preset: Preset) -> NoiseModel | None:
        if preset.noise_source == "minimum statistics":
            return None
        return train_noise((self.noises[kind].training, RATE), preset=preset, seed=self.seed)

    def denoise_mixture(self, kind: str, preset: Preset) -> Float64Array:
        noisy, noise, speech = self.mix_noise(kind), self.train_noise_model(kind, preset), self.get_speech_model(preset)
        if preset.adaptation == "in pauses":
            clean = self.speech.samples
            return denoise_with_ideal_detector(noisy, clean, RATE, preset=preset, noise=noise, speech=speech)
        return denoise(noisy, RATE, preset=preset, noise=noise, speech=speech)

    def compute_mean_score(self, x: Float64Array, measure: str, clean: Float64Array | None = None) -> float:
        return fmean(self.score_utterances(x, measure, clean))

    def score_utterances(self, x: Float64Array, measure: str, clean: Float64Array | None = None) -> list[float]:
        """Return the score of each utterance but the first. `clean` overrides the test speech."""
        clean, values = self.speech.samples if clean is None else clean, []
        for path, utterance_slice in zip(self.speech.paths[1:], self.speech.scored_slices, strict=True):
            try:
                values.append(MEASURES[measure](clean[utterance_slice], x[utterance_slice]))
            except UnscorableError as error:
                raise GainHmmError(f"{path} has no {measure}: {error}.") from error
        return values


def prepare_experiment(
    training: Path,
    test: Path,
    noise: Path,
    noise_overrides: Mapping[str, Sequence[Path]],
    *,
    snr_db: float = SNR_DB,
    seed: int = 0,
) -> Experiment:
    """Validate the directories and read the test audio, so that errors are raised before training."""
    if not (isinstance(snr_db, Real) and abs(float(snr_db)) <= MAX_SNR_DB):
        raise GainHmmError(f"snr_db (--snr) must be from -{MAX_SNR_DB} to {MAX_SNR_DB}, got {snr_db!r}.")
    if not (isinstance(seed, Integral) and 0 <= int(seed) < 2**63):
        raise GainHmmError(f"seed (--seed) must be an integer from 0 to 2**63 - 1, got {seed!r}.")
    import_extra("pesq")
    training_paths = list_audio_files(training, "clean speech to train on")
    utterances, recordings = select_utterances(test), find_noises(noise, noise_overrides)
    if overlap := {path.resolve() for path in training_paths} & {path.resolve() for path in utterances}:
        raise GainHmmError(
            f"{min(overlap)} is both a test utterance and training speech. Give two separate directories."
        )
    speech = load_utterances(utterances)
    return Experiment(training_paths, speech, make_noises(recordings, speech.samples, snr_db, seed), snr_db, seed)
