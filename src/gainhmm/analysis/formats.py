"""Analyses of files as a table, CSV or JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

import click

from gainhmm.analysis.batch import FileAnalysis
from gainhmm.analysis.recording import AudioAnalysis
from gainhmm.evaluation.csv_text import csv_text
from gainhmm.text import escape_unprintable

# For each field: its heading and its format in the table
_COLUMNS = {
    "duration_s": ("Length, s", ".1f"),
    "snr_db": ("SNR, dB", ".1f"),
    "speech_duration_s": ("Speech, s", ".1f"),
    "speech_level_db": ("Speech, dB", ".1f"),
    "noise_level_db": ("Noise, dB", ".1f"),
    "bandwidth_hz": ("Band, Hz", ".0f"),
    "clipping_ratio": ("Clipped", ".2%"),
}


def _convert_to_row(result: FileAnalysis) -> dict[str, Any]:
    values = asdict(result.analysis) if result.analysis else dict.fromkeys(each.name for each in fields(AudioAnalysis))
    return {"file": str(result.source or "-"), **values, "error": result.error}


def format_table(results: Sequence[FileAnalysis]) -> str:
    lines = [["File", *(heading for heading, _ in _COLUMNS.values())]]
    for row in map(_convert_to_row, results):
        cells = ["-" if row[name] is None else format(row[name], spec) for name, (_, spec) in _COLUMNS.items()]
        lines.append([escape_unprintable(row["file"]), *(["error"] if row["error"] else cells)])
    width = max(len(line[0]) for line in lines)
    return "".join(name.ljust(width) + "".join(cell.rjust(12) for cell in cells) + "\n" for name, *cells in lines)


def format_csv(results: Sequence[FileAnalysis]) -> str:
    rows = (
        [click.format_filename(row["file"]), *(row[name] for name in _COLUMNS), row["error"]]
        for row in map(_convert_to_row, results)
    )
    return csv_text([["file", *_COLUMNS, "error"], *rows])


def format_json(results: Sequence[FileAnalysis]) -> str:
    return json.dumps({"files": list(map(_convert_to_row, results))}, indent=2, allow_nan=False) + "\n"


FORMATTERS = {"table": format_table, "csv": format_csv, "json": format_json}
