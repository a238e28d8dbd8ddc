"""Writing tracks whose processing depends on all of their audio, such as loudness normalization.

A dry pass runs the filters, which record their output, and writes nothing. The next passes read the source again for
its timing, metadata and other streams, and take the samples from a `Replayer`.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Protocol

from gainhmm.audio_io.reading import open_track
from gainhmm.audio_io.samples import Filter, FilterFactory, Samples
from gainhmm.audio_io.writing.passes import OutputTrack, Pass, TrackPlan

# Opens a written track for decoding, and yields its rate, its blocks and its warnings.
TrackOpener = Callable[[], AbstractContextManager[tuple[int, Iterator[Samples], list[str]]]]


class Replayer(Protocol):
    """Supplies each track's final samples, once the dry pass has ended."""

    def prepare_track(self, track: int, output: OutputTrack) -> None:
        """Analyze the recorded track."""

    def create_filter(self, track: int, rate: int, channel_count: int) -> Filter:
        """Return a filter that replaces each block with as many final samples, none above full scale."""

    def revise_track(self, track: int, open_output: TrackOpener) -> bool:
        """Check the written track, and return whether to write it again. It must eventually return False."""


def run_replay_passes(
    run: Callable[[Pass], list[str]], create_filter: FilterFactory, replayer: Replayer, output_path: Path
) -> list[str]:
    """Call `run`, which writes `output_path`, until `replayer` accepts it. Return the warnings of the last pass."""
    dry_pass = Pass(create_filter, {}, is_dry=True)
    run(dry_pass)
    plans = {
        track: TrackPlan(processor.revised_decoding, has_saturated=True)
        for track, processor in dry_pass.processors.items()
    }
    if any(plan.decoding != dry_pass.get_plan(track).decoding for track, plan in plans.items()):
        run(dry_pass := Pass(create_filter, plans, is_dry=True))
    for track, output in dry_pass.outputs.items():
        replayer.prepare_track(track, output)
    while True:
        warnings = run(Pass(replayer.create_filter, plans))
        revisions = [
            replayer.revise_track(track, partial(open_track, output_path, output.number))
            for track, output in dry_pass.outputs.items()
        ]
        if not any(revisions):
            return list(dict.fromkeys(warnings))
