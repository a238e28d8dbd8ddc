"""What the benchmarks need to know of a peer."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import metadata

import numpy as np

from benchmarks.sets import Audio, Case, resample

Process = Callable[[Audio], Audio]


@dataclass(frozen=True)
class Peer:
    name: str
    package: str | None  # None for a model file that is in no package
    start: Callable[[int], AbstractContextManager[Process]]  # a cold denoiser at this rate
    rate: int | None = None  # the one rate that it is run at; None for the audio's own
    block_s: float = 0.02  # it takes a whole number of these
    delay_s: float = 0.0
    with_sample: Callable[[Audio, int, Audio], Audio] | None = None  # for a peer that takes a sample of the noise

    @property
    def fingerprint(self) -> str:
        return f"{self.name} {self.package and metadata.version(self.package)}"

    def pad(self, audio: Audio, rate: int) -> Audio:
        """Add silence for the delay to come out in, up to a whole number of blocks."""
        delay = round(self.delay_s * rate)
        return np.pad(audio, (0, delay + -(len(audio) + delay) % round(self.block_s * rate)))

    def denoise(self, case: Case) -> Audio:
        """The result at the case's rate and length, with the delay taken out."""
        if case.sample and self.with_sample:
            return self.with_sample(case.noisy, case.rate, case.sample.audio * case.noise_gain)
        rate = self.rate or case.rate
        noisy = resample(case.noisy, case.rate, rate)
        with self.start(rate) as process:
            denoised = process(self.pad(noisy, rate))[round(self.delay_s * rate) :][: len(noisy)]
        denoised = resample(denoised, rate, case.rate)[: len(case.noisy)]
        return np.pad(denoised, (0, len(case.noisy) - len(denoised)))


def locate_package_file(package: str, path: str) -> str:
    """A file of a package that is installed without its dependencies, and so cannot be imported."""
    return str(metadata.distribution(package).locate_file(path))
