"""From listeners' answer files to Table 2."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

from gainhmm.errors import GainHmmError
from gainhmm.paper.intervals import compute_confidence_interval
from gainhmm.paper.listening.key import get_archived_key_path, has_valid_fields, read_json_object, read_key
from gainhmm.paper.markdown import format_markdown_table
from gainhmm.paper.published import TABLE_2

Ratings = dict[str, list[int]]  # one listener's, by noise; a positive rating favors the system

_ANSWERS_DESCRIPTION = "a listener's answers, as the test's page downloads them"


@dataclass(frozen=True)
class _Answer:
    listener_id: str
    pair_index: int
    revision: int  # the number of times that the listener has rated this pair before
    rating: int  # of the system against EVRC
    path: Path


def read_ratings(key_path: Path, answer_paths: Sequence[Path]) -> list[Ratings]:
    """Return each listener's ratings. Files may be partial, and the files of one listener are merged."""
    key = read_key(key_path)
    versions: dict[tuple[str, int], list[_Answer]] = defaultdict(list)
    for path in answer_paths:
        for answer in _read_answers(path, key, key_path):
            versions[answer.listener_id, answer.pair_index].append(answer)
    if not versions:
        raise GainHmmError("The answer files contain no ratings.")
    listeners: dict[str, Ratings] = defaultdict(dict)
    for (listener_id, pair_index), answers in versions.items():
        kind = key["pairs"][pair_index]["noise"]
        listeners[listener_id].setdefault(kind, []).append(_select_latest_rating(answers))
    return list(listeners.values())


def format_ratings(listeners: Sequence[Ratings]) -> str:
    columns = {}
    for kind, published in TABLE_2.items():
        if groups := [ratings[kind] for ratings in listeners if kind in ratings]:
            columns[kind] = [
                _format_interval(*compute_confidence_interval(list(chain(*groups)))),
                _format_interval(*compute_confidence_interval(list(map(fmean, groups)))),
                _format_interval(*published),
                str(sum(map(len, groups))),
                str(len(groups)),
            ]
    names = ["Interval over all ratings", "Interval over listeners", "The paper, 10 listeners", "Ratings", "Listeners"]
    table = format_markdown_table(["", *columns], zip(names, *columns.values(), strict=True))
    return (
        f"Table 2 from {len(listeners)} listener(s): the mean rating from −3 to 3, with its 95% interval. "
        f"Above 0 favors the system over EVRC.\n\n{table}"
    )


def _format_interval(mean: float, half_width: float) -> str:
    return f"{mean:.2f}" if math.isnan(half_width) else f"{mean:.2f} ± {half_width:.2f}"


def _read_answers(path: Path, key: dict[str, Any], key_path: Path) -> Iterator[_Answer]:
    """A record rates the signal played as B against the one played as A, whose index in the pair is `a`."""
    content = read_json_object(path, _ANSWERS_DESCRIPTION, test=str, listener=str, answers=list)
    if content["test"] != key["test"]:
        archived_name = get_archived_key_path(key_path, content["test"][:32]).name
        raise GainHmmError(
            f"{path} answers another test than {key_path}. Give the key of the page that was used. "
            f"If that page was overwritten, its key is {archived_name}."
        )
    for number, record in enumerate(content["answers"], 1):
        if isinstance(record, dict):
            record.setdefault("revision", 0)  # absent in the files of gainhmm 0.1.0
        pair_indices = range(len(key["pairs"]))
        if not has_valid_fields(record, pair=pair_indices, a=(0, 1), rating=range(-3, 4), revision=range(2**31)):
            raise GainHmmError(f"{path}: answer {number} is not a rating from −3 to 3 of a pair in this test.")
        sign = -1 if record["a"] == key["pairs"][record["pair"]]["system"] else 1
        yield _Answer(content["listener"], record["pair"], record["revision"], sign * record["rating"], path)


def _select_latest_rating(answers: list[_Answer]) -> int:
    latest = max(answers, key=lambda answer: answer.revision)
    for answer in answers:
        if answer.revision == latest.revision and answer.rating != latest.rating:
            raise GainHmmError(
                f"{latest.path} and {answer.path} have different ratings of pair {answer.pair_index} by one listener, "
                "with the same revision. Give only the corrected one."
            )
    return latest.rating
