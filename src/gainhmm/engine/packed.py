"""`Engine`: the packed tables, weights and initial state that the kernels take."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gainhmm.engine.runtime.memory import UInt8Array, allocate_aligned, get_field
from gainhmm.engine.stream import ChannelState


@dataclass(frozen=True)
class Engine:
    """Read-only, and shared by all streams with the same rate, settings and models."""

    tables: UInt8Array  # a packed `EngineTables`
    weights: UInt8Array  # as `filtering.apply_mask` or `filtering.apply_network` takes them
    initial_state: UInt8Array  # a packed `ChannelState`
    empty_record: UInt8Array  # a packed `FrameRecord`
    record_count: int  # for each channel
    rate: int  # in Hz
    bin_count: int
    hop_length: int  # in samples
    delay_frame_count: int  # from the newest frame to the one whose statistics are known
    latency: int  # in samples
    has_windows: bool  # whether a `WindowScheduler` must run the network
    pending_block_count: int  # see `windows.get_delay_frame_count`
    network_state_size: int
    workspace_size: int  # of the network, for each frame
    _field_locations: dict[str, tuple[slice, np.dtype[Any]]] = field(default_factory=dict)  # a cache, by path

    def get_fields(self, states: UInt8Array, path: str) -> NDArray[Any]:
        """Return a view of the field of `ChannelState` at `path`, with a row for each channel."""
        if (location := self._field_locations.get(path)) is None:
            view = get_field(self.initial_state, ChannelState, path)
            start = view.ctypes.data - self.initial_state.ctypes.data
            location = self._field_locations[path] = slice(start, start + view.nbytes), view.dtype
        return states[:, location[0]].view(location[1])

    def create_states(self, channel_count: int) -> UInt8Array:
        """Return (channel_count, state_size) bytes, with the initial state and empty records in each row."""
        state_size = len(self.initial_state) + self.record_count * len(self.empty_record)
        states = allocate_aligned(channel_count * state_size).reshape(channel_count, -1)
        self.reset_states(states)
        return states

    def reset_states(self, states: UInt8Array) -> None:
        records_offset = len(self.initial_state)
        states[:, :records_offset] = self.initial_state
        for row in states[: len(states) if self.record_count else 0]:
            row[records_offset:].reshape(self.record_count, -1)[:] = self.empty_record
