"""Timing things in turn on one core."""

import os
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from statistics import median
from typing import TypeVar

Name = TypeVar("Name", bound=Hashable)
Job = Callable[[], object]

CORES = sorted(os.sched_getaffinity(0))


@contextmanager
def pin_to_cores(count: int) -> Iterator[None]:
    """Pin this thread, and the threads and processes that it starts, to the last `count` cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def time_job(job: Job, clock: Callable[[], float] = time.process_time) -> float:
    start = clock()
    job()
    return clock() - start


def collect_medians(timers: Mapping[Name, Callable[[], float]], rounds: int) -> dict[Name, float]:
    """The median of what each timer returns. They take turns, so that a busy spell on the machine falls on all."""
    turns = [{name: timer() for name, timer in timers.items()} for _ in range(rounds)]
    return {name: median(turn[name] for turn in turns) for name in timers}


def time_alternately(jobs: Mapping[Name, Job], rounds: int) -> dict[Name, float]:
    """Each job's median processor time in seconds."""
    return collect_medians({name: partial(time_job, job) for name, job in jobs.items()}, rounds)
