"""One system on one set under one metric: the unit that is run, and kept."""

import sys
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from benchmarks import sets
from benchmarks.cache import compute_digest, load_cached_result, save_cached_result
from benchmarks.quality.metrics import Metric, Record, compute_scores
from benchmarks.systems import System


@dataclass(frozen=True)
class BenchmarkRun:
    system: System
    set_name: str
    metric: Metric = compute_scores

    def key(self, data: Path) -> str:
        identity = compute_digest([self.system.fingerprint.encode(), _compute_set_digest(data, self.set_name).encode()])
        return f"{self.metric.__name__}-{self.set_name}-{identity}"

    def records(self, data: Path) -> list[Record] | None:
        """The result for each case, if today's system has been run on today's set."""
        return load_cached_result(self.key(data))


def execute_runs(runs: Iterable[BenchmarkRun], data: Path, *, jobs: int, fresh: bool = False) -> None:
    pending = {run.key(data): run for run in runs if fresh or run.records(data) is None}
    with ProcessPoolExecutor(jobs) as pool:
        for count, report in enumerate(pool.map(partial(_execute_run, data), pending, pending.values()), 1):
            print(f"[{count}/{len(pending)}] {report}", file=sys.stderr)


def _execute_run(data: Path, key: str, run: BenchmarkRun) -> str:
    start = time.process_time()
    cases = sets.load_set(data, run.set_name)
    save_cached_result(key, run.metric(cases, [run.system.denoise(case) for case in cases]))
    return f"{run.system.name} on {run.set_name}, {run.metric.__name__}: {time.process_time() - start:.0f} s"


@cache
def _compute_set_digest(data: Path, name: str) -> str:
    arrays = (
        (case.noisy, case.clean, case.sample.audio if case.sample else None) for case in sets.load_set(data, name)
    )
    return compute_digest(array.tobytes() for group in arrays for array in group if array is not None)
