"""Selecting the 16 test utterances from a directory, and concatenating them."""

import csv
import logging
import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from gainhmm.audio_io import find_audio, read_audio
from gainhmm.engine.runtime.memory import Float64Array
from gainhmm.errors import GainHmmError
from gainhmm.evaluation.measures import is_silent
from gainhmm.paper.narrowband import RATE, convert_to_narrowband

UTTERANCE_COUNT = 16
LEVEL_DB = -26.0  # re full scale, the usual level of telephone tests; EVRC's thresholds are absolute
MIN_DURATION_S, MAX_DURATION_S = 1.0, 60.0  # PESQ needs a sentence, and a listener cannot compare longer audio
_METADATA_NAME = "transcripts.tsv"
_TIMIT_DIRECTORY = re.compile(r"(?P<dialect>DR\d)/(?P<sex>[MF])[A-Z]{3}\d")
# One male speaker and the female speaker of TIMIT's core test set, for each dialect region.
_TIMIT_CORE = "MDAB0 FELC0 MTAS1 FPAS0 MJMP0 FPKT0 MLLL0 FJLM0 MBPM0 FNLP0 MCMJ0 FMGD0 MGRT0 FDHC0 MJLN0 FMLD0"

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Utterances:
    """Concatenated utterances of equal mean square."""

    samples: Float64Array  # (sample_count,), at 8 kHz
    paths: list[Path]
    slices: list[slice]  # of `samples`, one for each path

    @property
    def scored_slices(self) -> list[slice]:
        """All but the first utterance, during which the adaptive estimates converge."""
        return self.slices[1:]


def list_audio_files(directory: Path, expected_content: str) -> list[Path]:
    if not directory.is_dir():
        raise GainHmmError(f"{directory} is not a directory. Give a directory that contains {expected_content}.")
    if not (paths := find_audio(directory)):
        raise GainHmmError(f"{directory} has no audio files. Give a directory that contains {expected_content}.")
    return paths


def select_utterances(directory: Path) -> list[Path]:
    """Alternate distinct male and female speakers if `directory` identifies them. Otherwise sample it uniformly."""
    paths = list_audio_files(directory, f"at least {UTTERANCE_COUNT} clean test utterances, one in each file")
    if len(paths) < UTTERANCE_COUNT:
        raise GainHmmError(
            f"{directory} has {len(paths)} audio file(s). The test needs {UTTERANCE_COUNT} utterances, one per file."
        )
    sex_by_file_name = _read_speaker_sexes(directory / _METADATA_NAME)
    first_paths: dict[str, dict[str, Path]] = {"M": {}, "F": {}}  # by sex, then by dialect or speaker
    for path in sorted(paths, key=_get_timit_sort_key):
        if match := _TIMIT_DIRECTORY.fullmatch("/".join(path.absolute().parts[-3:-1]).upper()):
            first_paths[match["sex"]].setdefault(match["dialect"], path)
        elif (sex := sex_by_file_name.get(path.name)) in first_paths:
            first_paths[sex].setdefault(re.split("[-_]", path.stem)[0], path)
    selected = list(chain(*zip(*(sorted(group.values()) for group in first_paths.values()), strict=False)))
    if len(selected) >= UTTERANCE_COUNT:
        return selected[:UTTERANCE_COUNT]
    _logger.info("%s does not identify 8 male and 8 female speakers, so its files are sampled uniformly.", directory)
    return [paths[i * len(paths) // UTTERANCE_COUNT] for i in range(UTTERANCE_COUNT)]


def load_utterances(paths: list[Path]) -> Utterances:
    signals = [_read_normalized(path) for path in paths]
    end_indices = np.cumsum([len(signal) for signal in signals]).tolist()
    return Utterances(np.concatenate(signals), paths, list(map(slice, [0, *end_indices], end_indices)))


def read_narrowband(path: Path) -> Float64Array:
    audio, rate = read_audio(path)
    try:
        return convert_to_narrowband(audio, rate)
    except GainHmmError as error:
        raise GainHmmError(f"{path}: {error}") from error


def _read_normalized(path: Path) -> Float64Array:
    samples = read_narrowband(path)
    if not MIN_DURATION_S <= (duration_s := len(samples) / RATE) <= MAX_DURATION_S:
        raise GainHmmError(
            f"{path} is {duration_s:.2f} s long. A test utterance must be {MIN_DURATION_S:g} to {MAX_DURATION_S:g} s."
        )
    if is_silent(samples):
        raise GainHmmError(f"{path} is silent. Remove it from the directory of test utterances.")
    return (samples - samples.mean()) * 10 ** (LEVEL_DB / 20) / samples.std()  # a DC offset would count as speech


def _get_timit_sort_key(path: Path) -> tuple[bool, bool]:
    """Sort core speakers first, and the two SA sentences last, since every training speaker says them too."""
    return path.stem.upper() in ("SA1", "SA2"), path.parent.name.upper() not in _TIMIT_CORE.split()


def _read_speaker_sexes(path: Path) -> dict[str, str]:
    """Return the initial of each speaker's sex by file name, or an empty dictionary if `path` does not exist."""
    if not path.is_file():
        return {}
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            # Transcripts contain unbalanced quotation marks, so quotes are not parsed, only stripped.
            reader = csv.DictReader(file, restval="", delimiter="\t", quoting=csv.QUOTE_NONE)
            reader.fieldnames = header = [name.strip(' "').lower() for name in reader.fieldnames or ()]
            if not {"file", "sex"} <= set(header):
                raise GainHmmError(
                    f"{path} must have the tab-separated columns file and sex, got {header!r:.100}. "
                    "Correct its header, or rename the file to sample the utterances uniformly."
                )
            return {Path(row["file"].strip(' "')).name: row["sex"].strip(' "')[:1].upper() for row in reader}
    except (OSError, csv.Error) as error:
        raise GainHmmError(f"{path}: cannot be read: {error}") from error
