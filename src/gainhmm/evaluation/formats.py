"""Scores of files as a table, CSV or JSON."""

import json
from collections.abc import Sequence

import click

from gainhmm.evaluation.csv_text import csv_text
from gainhmm.evaluation.pairs import FileScores, mean_scores
from gainhmm.evaluation.scores import Scores
from gainhmm.text import escape_unprintable

# Measure -> its heading and its decimals in the table.
_COLUMNS = {
    "pesq": ("PESQ", 2),
    "stoi": ("STOI", 3),
    "si_sdr": ("SI-SDR", 1),
    "snr": ("SNR", 1),
    "segmental_snr": ("Seg. SNR", 1),
}


def format_table(results: Sequence[FileScores]) -> str:
    rows = [["File", *(heading for heading, _ in _COLUMNS.values())]]
    rows += ([escape_unprintable(result.name), *_format_cells(result.scores)] for result in results)
    if len(results) > 1:
        means, counts = mean_scores(results)
        rows += [["Mean", *_format_cells(means)], ["Files scored", *(str(counts[name]) for name in _COLUMNS)]]
    width = max(len(row[0]) for row in rows)
    return "".join(name.ljust(width) + "".join(cell.rjust(10) for cell in cells) + "\n" for name, *cells in rows)


def format_csv(results: Sequence[FileScores]) -> str:
    rows = (
        [click.format_filename(result.name), *result.scores.values(), click.format_filename(describe_problems(result))]
        for result in results
    )
    return csv_text([["file", *Scores(), "problems"], *rows])


def format_json(results: Sequence[FileScores]) -> str:
    means, counts = mean_scores(results)
    files = [{"file": r.name, **r.scores, "problems": r.scores.problems, "error": r.error} for r in results]
    return json.dumps({"files": files, "mean": dict(means), "count": counts}, indent=2, allow_nan=False) + "\n"


FORMATTERS = {"table": format_table, "csv": format_csv, "json": format_json}


def describe_problems(result: FileScores) -> str:
    """Why scores are missing, in one line; empty if none is."""
    return result.error or "; ".join(
        f"no {_COLUMNS[name][0]}: {cause}" for name, cause in result.scores.problems.items()
    )


def _format_cells(scores: Scores) -> list[str]:
    return ["-" if scores[name] is None else f"{scores[name]:.{decimals}f}" for name, (_, decimals) in _COLUMNS.items()]
