"""Regrouping a sequence of blocks into blocks of other lengths."""

from collections import deque

import numpy as np

from gainhmm.audio_io.samples import Samples


class SampleQueue:
    """A first-in, first-out queue of frames."""

    def __init__(self) -> None:
        self.frame_count = 0
        self._blocks: deque[Samples] = deque()

    def append(self, block: Samples) -> None:
        self._blocks.append(block)
        self.frame_count += len(block)

    def pop(self, frame_count: int) -> Samples:
        """Remove and return the first `frame_count` frames. It must be from 1 to the queue's own `frame_count`."""
        self.frame_count -= frame_count
        chunks = []
        while frame_count:
            block = self._blocks.popleft()
            chunks.append(block[:frame_count])
            if len(block) > frame_count:
                self._blocks.appendleft(block[frame_count:])
            frame_count -= len(chunks[-1])
        return np.concatenate(chunks) if len(chunks) > 1 else chunks[0]
