"""Runs a bidirectional network on blocks of frames, each within a window that adds context on both sides.

Blocks are counted from the stream's first frame, and a window starts from zero states. So windows are independent of
each other, and the output does not depend on the chunk sizes or on the number of threads.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gainhmm.engine.filters.network.inference import run_network
from gainhmm.engine.filters.network.records import get_record
from gainhmm.engine.filters.network.weights import NetworkWeights
from gainhmm.engine.packed import Engine
from gainhmm.engine.runtime.compiler import kernel
from gainhmm.engine.runtime.memory import Float32Array, UInt8Array, allocate_aligned
from gainhmm.engine.stream import EngineTables
from gainhmm.samples import MAX_SAMPLE

# In frames. A block and its look-ahead set the latency, 4 s; context costs time without adding output.
BLOCK_LENGTH, LOOK_AHEAD, LOOK_BACK = 224, 24, 32
WINDOW_LENGTH = LOOK_BACK + BLOCK_LENGTH + LOOK_AHEAD


def get_delay_frame_count(pending_block_count: int) -> int:
    """`pending_block_count` is how many blocks threads may still be filtering while later ones are analyzed."""
    return (pending_block_count + 1) * BLOCK_LENGTH + LOOK_AHEAD


@kernel
def filter_window(
    tables: EngineTables,
    weights: NetworkWeights,
    state: UInt8Array,
    block_start: int,
    network_states: Float32Array,
    workspace: Float32Array,
) -> int:
    """Set the outputs in the records of the block that starts at frame `block_start`.

    Args:
        state: One channel's row of `Engine.create_states`.
        network_states: Zeros.
        workspace: For WINDOW_LENGTH frames.
    """
    record_tables, records = tables.filter.records, state + tables.records_offset
    start, stop = max(block_start - LOOK_BACK, 0), block_start + BLOCK_LENGTH + LOOK_AHEAD
    while stop > start and get_record(record_tables, records, stop - 1).power == 0:  # digital silence is no context
        stop -= 1
    while start < stop and get_record(record_tables, records, start).power == 0:
        start += 1
    outputs = max(block_start, start), min(block_start + BLOCK_LENGTH, stop)
    if outputs[0] < outputs[1]:
        total_power = 0.0
        for frame_index in range(start, stop):
            total_power += get_record(record_tables, records, frame_index).power
        mean_power = np.float32(total_power / (stop - start))
        run_network(record_tables, weights, records, (start, stop), outputs, mean_power, network_states, workspace)
    return 0


class WindowScheduler:
    """Wraps the stream's kernel: it stops the stream wherever a window is complete, and filters that window.

    Args:
        run_stream: `denoise_samples`, with its arguments bound up to `frame_statistics`.
        states: From `engine.create_states`.
        thread_count: Used only if `engine.pending_block_count` is not 0.
    """

    def __init__(self, run_stream: Callable[..., int], engine: Engine, states: UInt8Array, thread_count: int) -> None:
        self._run_stream, self._engine, self._states = run_stream, engine, states
        self._filter_window = filter_window.load()
        self._executor = ThreadPoolExecutor(thread_count, "gainhmm") if engine.pending_block_count else None
        self._pending_blocks: deque[list[Future[None]]] = deque()
        self.reset()

    def reset(self, sample_count: int = 0) -> None:
        """Continue at sample `sample_count`. Call this before resetting the states, which threads write to."""
        self._wait_for_blocks(0)
        hop_length = self._engine.hop_length
        self._block_start = max(sample_count // hop_length - LOOK_AHEAD, 0) // BLOCK_LENGTH * BLOCK_LENGTH
        self._samples_until_window = (self._block_start + BLOCK_LENGTH + LOOK_AHEAD) * hop_length - sample_count

    def __call__(
        self,
        statistics: Float32Array,
        row_count: int,
        source: NDArray[Any],
        target: NDArray[Any],
        type_code: int,
        sample_count: int,
    ) -> int:
        """The parameters and the result are those of `denoise_samples`."""
        hop_length, position = self._engine.hop_length, 0
        if sample_count > self._samples_until_window and not -MAX_SAMPLE <= source.min() <= source.max() <= MAX_SAMPLE:
            return 1  # the kernel would find it only after earlier parts had changed the state
        while position < sample_count:
            count = min(sample_count - position, self._samples_until_window)
            if self._run_stream(statistics, len(statistics), source[position:], target[position:], type_code, count):
                return 1
            position, self._samples_until_window = position + count, self._samples_until_window - count
            if not self._samples_until_window:
                statistics = statistics[-(-count // hop_length) :]
                self._start_block()
        return 0

    def _start_block(self) -> None:
        if self._executor:
            self._pending_blocks.append(
                [self._executor.submit(self._filter_block, state, self._block_start) for state in self._states]
            )
            self._wait_for_blocks(self._engine.pending_block_count)
        else:
            for state in self._states:
                self._filter_block(state, self._block_start)
        self._block_start += BLOCK_LENGTH
        self._samples_until_window = BLOCK_LENGTH * self._engine.hop_length

    def _filter_block(self, state: UInt8Array, block_start: int) -> None:
        engine = self._engine
        network_states = np.zeros(engine.network_state_size, np.float32)
        workspace = allocate_aligned(4 * WINDOW_LENGTH * engine.workspace_size)
        self._filter_window(engine.tables, engine.weights, state, block_start, network_states, workspace)

    def _wait_for_blocks(self, max_pending_count: int) -> None:
        while len(self._pending_blocks) > max_pending_count:
            for future in self._pending_blocks[0]:
                future.result()
            self._pending_blocks.popleft()
