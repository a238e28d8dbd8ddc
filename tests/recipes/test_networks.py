"""The trainer, and the compiled filters against the PyTorch modules that train them."""

import argparse

import numpy as np
import pytest

import gainhmm
from gainhmm.denoiser import AlignedDenoiser, create_denoiser
from gainhmm.engine.music.network import OUTPUT_DELAY_STEPS
from gainhmm.engine.stft.grid import get_hop_length
from gainhmm.engine.windows import BLOCK_LENGTH, LOOK_AHEAD, LOOK_BACK
from gainhmm.models.bundled import DIRECTORY
from gainhmm.options import resolve_options
from gainhmm.presets import replace_engine, replace_tuning
from recipes.mixing.mixer import Example
from tests.known_models import NOISE
from tests.signals import make_noise, make_noisy_syllables, make_syllables, measure_level_db
from tests.test_music import make_chords

torch = pytest.importorskip("torch")

from recipes.networks import music, statistics  # noqa: E402
from recipes.networks.__main__ import FEATURE_SPECS, Learner, create_network  # noqa: E402
from recipes.networks.batches import Batch, convert_examples  # noqa: E402
from recipes.networks.layers import run_recurrence  # noqa: E402
from recipes.networks.losses import LOSS_WEIGHTS  # noqa: E402
from recipes.networks.stft import synthesize_signal  # noqa: E402

torch.set_num_threads(1)


def create_batch(name, noisy, target, rate, frame_count, noise_model=None, suppress_background_speech=False):
    """Return the last `frame_count` frames."""
    labels = np.zeros(len(noisy) // get_hop_length(rate), bool)
    example = Example(rate, noisy, target, labels, labels, noise_model, suppress_background_speech)
    return Batch.from_arrays(rate, convert_examples([example], FEATURE_SPECS[name], frame_count))


@torch.no_grad()
def run_module(weight_path, batch, **options):
    network = create_network(weight_path.stem, weight_path).eval()
    return synthesize_signal(network([batch], **options)[0][0], batch.rate)[0].numpy()


def run_engine(weight_path, noisy, rate, preset="live", noise_model=None, suppress_background_speech=False):
    variant = replace_tuning(replace_engine(gainhmm.PRESETS[preset], weights=str(weight_path)), speaker_margin_db=0.0)
    denoiser = create_denoiser(rate, 1, resolve_options(variant, noise_model, None, np.inf, suppress_background_speech))
    return AlignedDenoiser(denoiser).process_recording(noisy)


@pytest.mark.parametrize("name", ["dual-path", "dual-path-causal"])
@pytest.mark.parametrize(("rate", "suppress_background_speech"), [(8000, True), (16000, False), (44100, False)])
def test_compiled_dual_path_network_equals_the_module(weight_paths, name, rate, suppress_background_speech):
    hop = get_hop_length(rate)
    noisy = np.pad(make_noisy_syllables(2, rate=rate)[: 98 * hop], (0, hop))
    batch = create_batch(name, noisy, noisy, rate, 99, NOISE, suppress_background_speech)
    expected = run_module(weight_paths[name], batch)
    actual = run_engine(weight_paths[name], noisy, rate, "live", NOISE, suppress_background_speech)
    assert measure_level_db(expected - noisy[:-hop]) > measure_level_db(noisy) - 20
    assert measure_level_db(actual[:-hop] - expected) < measure_level_db(expected) - 50


def test_a_later_block_equals_the_module_on_its_window(weight_paths):
    noisy, window_length = make_noisy_syllables(9), LOOK_BACK + BLOCK_LENGTH + LOOK_AHEAD
    analyzed = noisy[: (2 * BLOCK_LENGTH + LOOK_AHEAD) * 256]
    window = run_module(weight_paths["dual-path"], create_batch("dual-path", analyzed, analyzed, 16000, window_length))
    expected = window[LOOK_BACK * 256 :][: (BLOCK_LENGTH - 1) * 256]
    actual = run_engine(weight_paths["dual-path"], noisy, 16000)[BLOCK_LENGTH * 256 :][: len(expected)]
    assert measure_level_db(actual - expected) < measure_level_db(expected) - 45


@pytest.mark.parametrize(
    ("preset", "name", "rate", "options"),
    [
        ("fast", "regression", 16000, {}),
        ("live", "postfilter", 11025, {"is_causal": True}),
        ("best", "postfilter", 16000, {"is_causal": False}),
    ],
)
def test_compiled_mask_equals_the_module(weight_paths, preset, name, rate, options):
    suppress = name == "postfilter"
    hop = get_hop_length(rate)
    noisy = np.pad(make_noisy_syllables(2, rate=rate)[: 98 * hop], (0, hop))
    expected = run_module(weight_paths[name], create_batch(name, noisy, noisy, rate, 99, NOISE, suppress), **options)
    actual = run_engine(weight_paths[name], noisy, rate, preset, NOISE, suppress)
    assert measure_level_db(expected - noisy[:-hop]) > measure_level_db(noisy) - 20
    assert measure_level_db(actual[:-hop] - expected) < measure_level_db(expected) - 50


def test_recurrence_equals_the_gru_of_pytorch():
    torch.manual_seed(0)
    gru, x = torch.nn.GRU(5, 4, bidirectional=True), torch.randn(7, 3, 5)
    weights_ih, weights_hh, bias_ih, bias_hh = (torch.stack(pair) for pair in zip(*gru.all_weights, strict=True))
    inputs = torch.einsum("tnc,dgc->tndg", x, weights_ih) + bias_ih + bias_hh * (torch.arange(12) < 8)
    states = run_recurrence(inputs, weights_hh, bias_hh[:, 8:], torch.zeros(3, 4))
    torch.testing.assert_close(states.flatten(2), gru(x)[0])


@pytest.mark.parametrize(("name", "step_count"), [("regression", 30), ("dual-path-causal", 8)])
def test_training_lowers_the_loss_and_resumes_exactly(tmp_path, name, step_count):
    torch.manual_seed(0)
    target = 20 * make_syllables(2)[: 60 * 256]
    batch = create_batch(name, target + make_noise(len(target), level=0.5), target, 16000, 60)
    arguments = argparse.Namespace(run=tmp_path, start=None, loss_weights=LOSS_WEIGHTS.values())

    def train(learner, step_count):
        learner.optimizer.learning_rate.fill_(1e-3)
        learner.totals.zero_()
        for _ in range(step_count):
            learner.run_step([batch])
        return float(learner.totals[0]) / step_count

    learner = Learner(name, arguments)
    first_loss = train(learner, 1)
    train(learner, step_count)
    learner.save_checkpoint()
    resumed_loss = train(Learner(name, arguments), 2)
    assert resumed_loss == train(learner, 2) < 0.9 * first_loss


def test_the_bundled_weights_are_under_ten_megabytes():
    assert sum(path.stat().st_size for path in DIRECTORY.glob("*.npz")) < 10_000_000


def test_compiled_statistics_network_equals_the_module(weight_paths):
    noisy, live = make_noisy_syllables(2)[: 120 * 256], gainhmm.PRESETS["live"]
    labels = np.zeros(120, bool)
    inputs, _, powers = statistics.extract_sequence(Example(16000, noisy, noisy, labels, labels, None, False), live)
    network, prefix = statistics.create_statistics_network().eval(), "statistics_network."
    weights = np.load(weight_paths["postfilter"])
    network.load_state_dict({name: torch.from_numpy(weights[prefix + name]) for name in network.state_dict()})
    outputs = statistics.run_statistics_network(network, inputs[:, None].float()).detach()[:, 0]
    tracks = gainhmm.track(noisy, 16000)
    np.testing.assert_allclose(tracks.speech_probability, torch.sigmoid(outputs[:, 0]), atol=0.03)
    expected_db = 10 * torch.log10(powers[:, 0]) + 20 * outputs[:, 3].clamp(max=0)
    assert np.ptp(tracks.noise_level - expected_db.numpy()) < 1  # they differ by the window's scale


@pytest.mark.parametrize("rate", [8000, 44100])
def test_compiled_music_network_equals_the_module(rate):
    denoiser, network = gainhmm.Denoiser(rate, preset="best"), music.MusicNetwork()
    network.load_state_dict({name: torch.from_numpy(x) for name, x in np.load(DIRECTORY / "music.npz").items()})
    audio = make_chords(5, rate)[: 280 * denoiser.hop] + make_noise(280 * denoiser.hop, level=0.02)
    with torch.no_grad():
        expected = network(music.compute_log_powers(audio, rate)[:, None])[OUTPUT_DELAY_STEPS:, 0, 0].clamp(-5, 5)
    denoiser.process(audio)
    assert np.count_nonzero(expected.abs() < 5) > 5
    np.testing.assert_allclose(denoiser._get_fields("music.logits")[0][: len(expected)], expected, atol=0.1)
