"""Train networks on the corpus, on a GPU if there is one. Repeat the command to resume, or raise --minutes to go on.

Several networks train side by side on the same batches. The run directory gets `NAME.pt`, a checkpoint, `NAME.npz`, the
averaged weights, and `log.txt`.
"""

import argparse
import queue
import threading
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch

import gainhmm
from gainhmm.audio_io.atomic import atomic_path
from gainhmm.cores import count_cores
from gainhmm.presets import replace_tuning
from recipes.corpus.reader import Corpus
from recipes.mixing.mixer import generate_examples
from recipes.networks.batches import Arrays, Batch, ExampleStream, FeatureSpec, ReplayBuffer, convert_examples
from recipes.networks.dual_path import CONFIGS, DualPathNetwork
from recipes.networks.losses import LOSS_WEIGHTS, compute_losses
from recipes.networks.masks import Postfilter, Regression
from recipes.networks.optimizer import Optimizer
from recipes.networks.scripts import configure_torch, save_weights

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# Examples of each rate in a batch. At 18 and 44.1 kHz the bins are closer than 31.25 Hz.
BATCH_SIZES = {
    "cuda": {8000: 6, 16000: 37, 18000: 2, 44100: 8, 48000: 11},
    "cpu": {8000: 1, 16000: 5, 44100: 1, 48000: 1},
}
MASKS = {"regression": Regression, "postfilter": Postfilter}
_LIVE = replace_tuning(gainhmm.PRESETS["live"], speaker_margin_db=0.0)  # the margin biases a trained network
FEATURE_SPECS = {
    "regression": FeatureSpec(gainhmm.PRESETS["fast"]),
    "postfilter": FeatureSpec(_LIVE, has_backward_pass=True, can_suppress_background=True),
    **dict.fromkeys(CONFIGS, FeatureSpec(_LIVE, bin_feature_count=2, can_suppress_background=True)),
}
_BUFFERED_BATCHES = {"cuda": 120, "cpu": 48}
_WARM_UP_STEPS = 100
_CHECKPOINT_INTERVAL_S = 30


def create_network(name: str, weights_path: Path | None) -> torch.nn.Module:
    """Return the module `name`, with random weights if `weights_path` is None."""
    network = DualPathNetwork(CONFIGS[name]) if name in CONFIGS else MASKS[name]()
    if weights_path:
        with np.load(weights_path) as weights:
            # A layer that the file lacks keeps its initial weights, and the statistics network is trained afterwards.
            network.load_state_dict({key: torch.from_numpy(x) for key, x in weights.items()}, strict=False)
    return network.to(DEVICE)


class Learner:
    """A network with its optimizer and its files."""

    def __init__(self, name: str, arguments: argparse.Namespace) -> None:
        self.name, self._path = name, arguments.run / f"{name}.pt"
        self.network = create_network(name, arguments.start and arguments.start / f"{name}.npz")
        self.optimizer, self.step_count, self.elapsed_s = Optimizer(self.network), 0, 0.0
        if self._path.exists():
            self.step_count, self.elapsed_s, weights, state = torch.load(self._path, DEVICE)
            self.network.load_state_dict(weights)
            self.optimizer.set_state(state)
        self._loss_weights = dict(zip(LOSS_WEIGHTS, arguments.loss_weights, strict=True))
        self.totals = torch.zeros(len(LOSS_WEIGHTS) + 2, device=DEVICE)  # of the losses, gradient norms and steps

    def run_step(self, batches: list[Batch]) -> None:
        losses = compute_losses(batches, *self.network(batches))
        sum(self._loss_weights[name] * loss for name, loss in losses.items()).backward()
        norm = self.optimizer.update_weights()
        self.totals += (
            torch.stack([*losses.values(), norm, torch.ones_like(norm)]).detach().nan_to_num(0, 0, 0) * norm.isfinite()
        )

    def save_checkpoint(self) -> str:
        """Returns a line for the log."""
        with atomic_path(self._path) as path:
            torch.save([self.step_count, self.elapsed_s, self.network.state_dict(), self.optimizer.get_state()], path)
        save_weights(self._path.with_suffix(".npz"), self.optimizer.export_averages())
        *sums, finite_count = self.totals.tolist()
        self.totals.zero_()
        means = " ".join(
            f"{name} {x / max(finite_count, 1):.4f}" for name, x in zip([*LOSS_WEIGHTS, "norm"], sums, strict=True)
        )
        return f"{self.name} step {self.step_count} {self.elapsed_s:.0f} s: {means} in {finite_count:.0f} finite steps"


def poll_examples(stream: ExampleStream) -> Iterator[list[tuple[int, Arrays]]]:
    """Yield the chunks to add before each step: on a GPU, all that the workers have finished."""
    if DEVICE.type == "cpu":
        for chunk in stream:
            yield from ([chunk], [])  # a chunk for every second step
    worker_count = max(count_cores() - 1, 1)
    loader = iter(torch.utils.data.DataLoader(stream, None, num_workers=worker_count, pin_memory=True, in_order=False))
    finished: queue.Queue = queue.Queue(4 * worker_count)

    def receive_chunks() -> None:
        try:
            for chunk in loader:
                finished.put(chunk)
        finally:
            finished.put(None)  # a worker has failed: unpacking this stops the training

    threading.Thread(target=receive_chunks, daemon=True).start()
    while True:
        yield [finished.get() for _ in range(finished.qsize())]


def capture_step(run_step: Callable[[], None]) -> Callable[[], None]:
    """Return a replay of `run_step` as a CUDA graph, since launching its kernels takes longer than running them."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            run_step()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        run_step()
    return graph.replay


def train_networks(arguments: argparse.Namespace) -> None:
    configure_torch(arguments.seed)
    torch.set_float32_matmul_precision("high" if DEVICE.type == "cuda" else "highest")
    learners, batch_sizes = [Learner(name, arguments) for name in arguments.networks], BATCH_SIZES[DEVICE.type]
    buffers = {rate: ReplayBuffer(_BUFFERED_BATCHES[DEVICE.type] * size, DEVICE) for rate, size in batch_sizes.items()}
    # Decode the corpus and compile the engine before the workers are forked.
    corpus = Corpus(arguments.corpus, is_held_out=False)
    spec = FEATURE_SPECS[arguments.networks[0]]
    convert_examples(list(islice(generate_examples(corpus, np.random.default_rng(0), 16000), 24)), spec)
    chunks = poll_examples(ExampleStream(arguments.corpus, spec, batch_sizes, [arguments.seed, learners[0].step_count]))

    def add_examples() -> None:
        for rate, arrays in next(chunks):
            buffers[rate].add_examples(arrays)

    def run_step() -> None:
        batches = [Batch.from_arrays(rate, buffers[rate].draw_examples(size)) for rate, size in batch_sizes.items()]
        for learner in learners:
            learner.run_step(batches)

    while any(buffers[rate].added_count < 4 * size for rate, size in batch_sizes.items()):
        add_examples()
    if DEVICE.type == "cuda":
        run_step = capture_step(run_step)
    # On a CPU the duration is processor time, so that other work on the machine does not shorten the training.
    get_time = time.monotonic if DEVICE.type == "cuda" else time.process_time
    leader, duration_s, last_saved_s = learners[0], 60 * arguments.minutes, learners[0].elapsed_s
    start_s = get_time() - leader.elapsed_s
    while leader.elapsed_s < duration_s:
        add_examples()
        decay = (1 - leader.elapsed_s / duration_s) / arguments.decay_fraction
        for learner in learners:
            learner.optimizer.learning_rate.fill_(
                arguments.learning_rate * min((learner.step_count + 1) / _WARM_UP_STEPS, decay, 1)
            )
            learner.step_count, learner.elapsed_s = learner.step_count + 1, get_time() - start_s
        run_step()
        if DEVICE.type == "cuda" and leader.step_count % 4 == 0:
            torch.cuda.synchronize()  # keeps the host's clock and its new examples in step with the device
        if leader.elapsed_s >= min(last_saved_s + _CHECKPOINT_INTERVAL_S, duration_s):
            last_saved_s, example_count = leader.elapsed_s, sum(each.added_count for each in buffers.values())
            with (arguments.run / "log.txt").open("a") as log:
                log.writelines(f"{each.save_checkpoint()}; {example_count} examples\n" for each in learners)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the output of recipes.corpus")
    parser.add_argument("run", type=Path, help="the run directory")
    parser.add_argument("networks", nargs="+", choices=FEATURE_SPECS)
    parser.add_argument("--minutes", type=float, required=True, help="the total training time of the run")
    parser.add_argument(
        "--start", type=Path, help="a directory with NAME.npz to start from, such as the bundled models"
    )
    parser.add_argument("--learning-rate", type=float, default=2e-3, help="the rate between warm-up and decay")
    parser.add_argument("--decay-fraction", type=float, default=0.45, help="of the time, in which the rate falls to 0")
    parser.add_argument("--loss-weights", type=float, nargs=len(LOSS_WEIGHTS), default=list(LOSS_WEIGHTS.values()))
    parser.add_argument("--seed", type=int, default=0)
    parsed = parser.parse_args()
    if len({FEATURE_SPECS[name] for name in parsed.networks}) > 1:
        parser.error(f"{parsed.networks} need different features, so they cannot train side by side")
    parsed.run.mkdir(parents=True, exist_ok=True)
    train_networks(parsed)
