"""The quality tables: which runs each needs, and how their records become cells."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks import sets
from benchmarks.peers import PEERS
from benchmarks.quality import metrics
from benchmarks.quality.metrics import Metric, Record
from benchmarks.quality.runs import BenchmarkRun
from benchmarks.quality.variants import VARIANTS
from benchmarks.systems import OURS, PAPER, UNPROCESSED, PresetSystem, System
from gainhmm.paper.markdown import format_markdown_table
from gainhmm.presets import AGENT_ATTENUATION_DB

Cell = Callable[[list[Record], list[Record]], str]  # from a system's records and the unprocessed input's

BOOTSTRAP_DRAWS = 2000
_DECIMALS = {"stoi": 3, "si_sdr": 1}


@dataclass(frozen=True)
class Column:
    heading: str
    set_name: str
    cell: Cell
    metric: Metric = metrics.compute_scores


@dataclass(frozen=True)
class Table:
    systems: Sequence[System]
    columns: Sequence[Column]
    transposed: bool = False

    def runs(self) -> Iterator[BenchmarkRun]:
        for system in self.systems:
            for column in self.columns:
                if system is not PAPER or column.set_name != "mixtures":
                    yield BenchmarkRun(system, column.set_name, column.metric)

    def render(self, data: Path) -> str:
        """The rows that have results."""
        rows = [["", *(column.heading for column in self.columns)]]
        for system in self.systems:
            cells = [_format_cell(column, system, data) for column in self.columns]
            if any(cells):
                rows.append([f"`{system.name}`" if system in (PAPER, *OURS.values()) else system.name, *cells])
        header, *body = zip(*rows, strict=True) if self.transposed else rows
        return format_markdown_table(header, body)


def _format_cell(column: Column, system: System, data: Path) -> str:
    records, before = (BenchmarkRun(s, column.set_name, column.metric).records(data) for s in (system, UNPROCESSED))
    return column.cell(records, before or []) if records else ""


def make_mean_formatter(*measures: str) -> Cell:
    def cell(records: list[Record], before: list[Record]) -> str:
        if (unscored_count := sum(record[measures[0]] is None for record in records)) > 0.9 * len(records):
            return f"{unscored_count} of {len(records)} unscored"
        return " / ".join(
            _format_mean([record[name] for record in records], _DECIMALS.get(name, 2)) for name in measures
        )

    return cell


def _format_mean(values: list[float | None], decimals: int) -> str:
    scored = [value for value in values if value is not None]
    text = f"{fmean(scored):.{decimals}f}" if scored else "none"
    return text if len(scored) == len(values) else f"{text} ({len(values) - len(scored)} unscored)"


def _format_subset_pesq(indices: list[int], records: list[Record], before: list[Record]) -> str:
    return make_mean_formatter("pesq")([records[index] for index in indices], before)


def format_word_error_rate(records: list[Record], before: list[Record]) -> str:
    """The rate, and its change from the unprocessed input's with a 95% interval from resampling the cases."""
    errors, words = (np.array([record[name] for record in records]) for name in ("errors", "words"))
    text = f"{100 * errors.sum() / words.sum():.1f}"
    if records == before or not before:
        return text
    extra = errors - [record["errors"] for record in before]
    draws = np.random.default_rng(0).integers(len(words), size=(BOOTSTRAP_DRAWS, len(words)))
    low, high = np.percentile(100 * extra[draws].sum(axis=1) / words[draws].sum(axis=1), [2.5, 97.5])
    return f"{text} ({100 * extra.sum() / words.sum():+.1f}; {low:+.1f} to {high:+.1f})"


_format_scores = make_mean_formatter("pesq", "stoi", "si_sdr")
_SETS = [
    Column(name, name, _format_scores if name != "clean" else make_mean_formatter("pesq")) for name in sets.SCORED_SETS
]
_WORD_ERRORS = [Column("Word error rate", "words", format_word_error_rate, metrics.count_word_errors)]
_TRANSCRIBED_PEERS = ("UL-UNAS",)  # each system takes minutes to transcribe
_LIMITS_DB = {"fast": 20.0, "live": AGENT_ATTENUATION_DB}
_MODELS = [
    Column("No model", "mixtures", _format_scores),
    Column("Its own noise", "own-noise", _format_scores),
    Column("One second of it", "one-second", _format_scores),
    Column("The wrong noise", "wrong-noise", _format_scores),
]
_DNSMOS = [
    Column(heading, "real", make_mean_formatter(name), metrics.compute_dnsmos)
    for heading, name in (("Speech", "sig_mos"), ("Background", "bak_mos"), ("Overall", "ovrl_mos"))
]
TABLE_NAMES = ("sets", "noises", "models", "ablation", "dnsmos", "wer", "limits")


def create_tables(data: Path) -> dict[str, Table]:
    ours = list(OURS.values())
    everyone: list[System] = [UNPROCESSED, *ours, *PEERS.values()]
    noises = [case.noise for case in sets.load_set(data, "mixtures")]
    by_noise = [
        Column(
            noise, "mixtures", partial(_format_subset_pesq, [index for index, its in enumerate(noises) if its == noise])
        )
        for noise in sorted(set(noises))
    ]
    limited = [replace(OURS[name], name=f"{name}, {db:g} dB", max_attenuation_db=db) for name, db in _LIMITS_DB.items()]
    return {
        "sets": Table(everyone, _SETS),
        "noises": Table(everyone, by_noise, transposed=True),
        "models": Table([PAPER, *ours, *(peer for peer in PEERS.values() if peer.with_sample)], _MODELS),
        "ablation": Table([PresetSystem(name, preset) for name, preset in VARIANTS.items()], _SETS),
        "dnsmos": Table(everyone, _DNSMOS),
        "wer": Table([UNPROCESSED, *ours, *(PEERS[name] for name in _TRANSCRIBED_PEERS)], _WORD_ERRORS),
        "limits": Table(
            [UNPROCESSED, *limited], [*_WORD_ERRORS, Column("PESQ, 16 kHz", "mixtures", make_mean_formatter("pesq"))]
        ),
    }
