import numpy as np
import pytest

from gainhmm.models.bundled import get_weights_path
from recipes.corpus.manifest import load_sources
from recipes.corpus.shards import Recording, write_shards
from tests.signals import make_noise, make_syllables


@pytest.fixture(scope="session")
def corpus_directory(tmp_path_factory):
    """A corpus with synthetic recordings of every kind, on both sides of the split."""
    directory = tmp_path_factory.mktemp("corpus")
    decay = np.exp(-np.arange(48000, dtype=np.float32) / 4000)
    signals = {
        "librispeech-5": [make_syllables(6, seed=seed) for seed in range(2)],
        "audiomnist": [make_syllables(4, rate=48000)],
        "esc50-vocal": [make_syllables(2, rate=48000)],
        "esc50": [make_noise(seconds * 48000) for seconds in (1, 9)],
        "restaurant": [make_noise(3 * 48000)],
        "hyperrogue": [np.sin(0.05 * np.arange(3 * 48000, dtype=np.float32))],
        "rooms": [make_noise(48000) * decay],
    }
    for name, clips in signals.items():
        source = load_sources()[name]
        recordings = [
            (Recording(name, f"{index}-{is_held_out}", is_held_out, source.rate / 2), clip)
            for index, clip in enumerate(clips)
            for is_held_out in (False, True)
        ]
        write_shards(directory, source, recordings)
    return directory


@pytest.fixture(scope="session")
def weight_paths(tmp_path_factory):
    """The weight file of each network: the bundled one, or random weights for the dual-path networks."""
    torch = pytest.importorskip("torch")
    from recipes.networks.dual_path import CONFIGS, DualPathNetwork

    paths = {name: get_weights_path(name) for name in ("regression", "postfilter")}
    torch.manual_seed(0)
    for name, config in CONFIGS.items():
        paths[name] = tmp_path_factory.mktemp("weights") / f"{name}.npz"
        network = DualPathNetwork(config).requires_grad_(False)
        for decoder in network.decoders:
            decoder.weight *= 5  # so that the output depends strongly on every layer
        np.savez(paths[name], **{key: value.numpy() for key, value in network.state_dict().items()})
    return paths
