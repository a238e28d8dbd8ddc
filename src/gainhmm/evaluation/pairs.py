"""Scoring files: two of them, or two directories paired by name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from gainhmm.audio_io import read_audio
from gainhmm.audio_io.directories import scan_directory
from gainhmm.errors import GainHmmError
from gainhmm.evaluation.measures import RATIO_LIMIT_DB, SILENT_OUTPUT_MESSAGE, import_extra
from gainhmm.evaluation.scores import MEASURES, Scores, score_related
from gainhmm.paths import PathName, check_path, is_directory

_SILENT_OUTPUT_SCORES = {"pesq": 1.0, "si_sdr": -RATIO_LIMIT_DB}


@dataclass(frozen=True)
class FileScores:
    """The result for one recording."""

    name: str  # the denoised file's path within its directory; the clean file's if it has no match
    scores: Scores
    error: str | None = None  # why nothing could be scored: a missing file, an unreadable file, unequal lengths


def score_files(clean: PathName, denoised: PathName) -> Iterator[FileScores]:
    """Score a file against its clean version, or each file of a directory against the clean file of the same name.

    For directories, a recording that cannot be compared gets a result with an `error`, and the rest are scored.
    """
    clean, denoised = check_path(clean, "clean"), check_path(denoised, "denoised")
    for package in ("pesq", "pystoi"):
        import_extra(package)  # one error now, not one for each file
    for path in (clean, denoised):
        try:
            path.stat()
        except FileNotFoundError:
            raise GainHmmError(f"{path} does not exist") from None
        except OSError as error:
            raise GainHmmError(f"{path}: cannot be read: {error.strerror}") from error
    if is_directory(clean) != is_directory(denoised):
        raise GainHmmError(f"one of {clean} and {denoised} is a directory; give two files or two directories")
    if is_directory(clean):
        return _score_directories(clean, denoised)
    return iter([FileScores(denoised.name, _score_pair(clean, denoised))])


def mean_scores(results: Iterable[FileScores]) -> tuple[Scores, dict[str, int]]:
    """Return each measure's mean over the files that it could score, and their count.

    A silent output counts as the measure's minimum, since omitting it would raise the mean.
    """
    columns: dict[str, list[float]] = {name: [] for name in MEASURES}
    for result in results:
        for name, value in result.scores.items():
            if result.scores.problems.get(name) == SILENT_OUTPUT_MESSAGE:
                columns[name].append(_SILENT_OUTPUT_SCORES[name])
            elif value is not None:
                columns[name].append(value)
    means = {name: fmean(values) for name, values in columns.items() if values}
    problems = {name: "no file could be scored" for name in MEASURES if name not in means}
    return Scores(**means, problems=problems), {name: len(values) for name, values in columns.items()}


def _score_directories(clean: Path, denoised: Path) -> Iterator[FileScores]:
    clean_names, clean_failures = _list_audio(clean, excluded_directory=denoised)
    denoised_names, denoised_failures = _list_audio(denoised, excluded_directory=clean)
    yield from (*clean_failures, *denoised_failures)
    clean_names_by_stem = defaultdict(list)
    for name in clean_names:
        clean_names_by_stem[name.with_suffix("")].append(name)
    paired_names = set()
    for name in denoised_names:
        candidates = clean_names_by_stem[name.with_suffix("")]
        matches = [name] if name in candidates else candidates
        paired_names.update(matches)
        try:
            if len(matches) != 1:
                raise GainHmmError(f"{clean} has {len(matches) or 'no'} files of this name; it needs one")
            result = FileScores(str(name), _score_pair(clean / matches[0], denoised / name))
        except Exception as error:  # no failure of one pair stops the others
            result = FileScores(str(name), Scores(), str(error) if isinstance(error, GainHmmError) else repr(error))
        yield result
    for name in clean_names:
        if name not in paired_names:
            yield FileScores(str(name), Scores(), f"{denoised} has no file of this name")


def _list_audio(directory: Path, *, excluded_directory: Path) -> tuple[list[Path], list[FileScores]]:
    """Return the audio paths relative to `directory`, and a failed result for each unreadable subdirectory."""
    listing = scan_directory(directory, excluded_directory=excluded_directory)
    if not listing.audio_paths:
        raise GainHmmError(next(iter(listing.errors.values()), f"{directory} contains no audio files"))
    listing.log_ignored_paths()
    failures = [FileScores(str(path.relative_to(directory)), Scores(), error) for path, error in listing.errors.items()]
    return [path.relative_to(directory) for path in listing.audio_paths], failures


def _score_pair(clean: Path, denoised: Path) -> Scores:
    (clean_audio, clean_rate), (denoised_audio, denoised_rate) = read_audio(clean), read_audio(denoised)
    if clean_rate != denoised_rate:
        raise GainHmmError(f"{clean} is at {clean_rate} Hz and {denoised} at {denoised_rate} Hz; resample one of them")
    try:
        return score_related(clean_audio, denoised_audio, clean_rate)
    except GainHmmError as error:
        raise GainHmmError(f"cannot score {denoised} against {clean}: {error}") from error
