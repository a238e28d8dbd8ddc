"""The scores of Table 1, their comparison with the published ones, and their text formats."""

import re
from dataclasses import dataclass
from pathlib import Path

import click

from gainhmm.engine.runtime.memory import Float64Array
from gainhmm.evaluation.csv_text import csv_text
from gainhmm.paper.intervals import compute_confidence_interval
from gainhmm.paper.markdown import format_markdown_table
from gainhmm.paper.published import COLUMNS, SNR_DB, TABLE_1

Row = tuple[str, str]  # (measure, noise)
MeanScores = dict[Row, dict[str, float]]

CSV_NAME, UTTERANCE_CSV_NAME, PLOT_NAME = Path("table-1.csv"), Path("utterances.csv"), Path("noise-gain.png")
# The maximum by which a gain over the noisy input may be under the paper's, given that the recordings differ.
GAIN_TOLERANCE = {"SNR": 1.5, "SSNR": 1.5, "PESQ": 0.08}
_REFERENCES = COLUMNS[2:]


@dataclass(frozen=True)
class TableResults:
    """Table 1, with a score for each utterance."""

    scores: dict[Row, dict[str, Float64Array]]  # by (measure, noise), then by column; (len(paths),)
    paths: list[Path]  # of the scored utterances
    snr_db: float
    added_columns: tuple[str, ...] = ()

    @property
    def means(self) -> MeanScores:
        return {row: {name: float(x.mean()) for name, x in columns.items()} for row, columns in self.scores.items()}

    def compute_lead(self, row: Row, column: str = "Sys.", baseline: str | None = None) -> tuple[float, float]:
        """Return the mean of `column` minus `baseline`, and the half-width of its paired 95% confidence interval.

        The default `baseline` is the reference with the highest mean in `row`.
        """
        scores = self.scores[row]
        baseline = baseline or max(_REFERENCES, key=lambda name: scores[name].mean())
        return compute_confidence_interval((scores[column] - scores[baseline]).tolist())

    def format_markdown(self) -> str:
        published_note = ", with the paper's figures in brackets" if self._published else ""
        sections = [
            f"Table 1 at {self.snr_db:g} dB input SNR{published_note}. SNR and SSNR are in dB; PESQ is raw.",
            self._format_means(),
            "The system's gain over the noisy input, and its lead over the best of the three references, with the "
            "lead's 95%\nconfidence interval over utterances:",
            self._format_leads(),
        ]
        if self.added_columns:
            rows = ([*row, *(self._format_lead(row, name, "Sys.") for name in self.added_columns)] for row in TABLE_1)
            table = format_markdown_table(["Measure", "Noise", *map(_escape_markdown, self.added_columns)], rows)
            sections += ["Each added method's lead over the system:", table]
        return "\n\n".join(
            [*sections, "\n".join(f"- {line}" for line in summarize_claims(self.means, self._published))]
        )

    def format_csv(self) -> str:
        """Return one line for each mean."""
        rows = (
            [*row, name, round(mean, 4), self._published.get(row, {}).get(name)]
            for row, means in self.means.items()
            for name, mean in means.items()
        )
        return csv_text([["measure", "noise", "method", "measured", "paper"], *rows])

    def format_utterance_csv(self) -> str:
        """Return one line for each utterance's score."""
        rows = (
            [*row, name, click.format_filename(path), round(float(score), 4)]
            for row, columns in self.scores.items()
            for name, scores in columns.items()
            for path, score in zip(self.paths, scores, strict=True)
        )
        return csv_text([["measure", "noise", "method", "file", "score"], *rows])

    @property
    def _published(self) -> MeanScores:
        """The paper's scores, which are comparable only at its input SNR."""
        return TABLE_1 if self.snr_db == SNR_DB else {}

    def _format_means(self) -> str:
        def format_cell(row: Row, name: str, mean: float) -> str:
            published = self._published.get(row, {}).get(name)
            return f"{mean:.2f}" if published is None else f"{mean:.2f} ({published:.2f})"

        names = next(iter(self.scores.values()))
        rows = ([*row, *(format_cell(row, *item) for item in means.items())] for row, means in self.means.items())
        return format_markdown_table(["Measure", "Noise", *map(_escape_markdown, names)], rows)

    def _format_leads(self) -> str:
        columns = {
            "Gain": [f"{_compute_gain(means):+.2f}" for means in self.means.values()],
            "Paper's gain": [f"{_compute_gain(means):+.2f}" for means in self._published.values()],
            "Lead": [self._format_lead(row, "Sys.") for row in self.scores],
            "Paper's lead": [f"{_compute_mean_lead(means):+.2f}" for means in self._published.values()],
        }
        columns = {name: cells for name, cells in columns.items() if cells}
        rows = ([*row, *cells] for row, *cells in zip(self.scores, *columns.values(), strict=True))
        return format_markdown_table(["Measure", "Noise", *columns], rows)

    def _format_lead(self, row: Row, column: str, baseline: str | None = None) -> str:
        return "{:+.2f} ± {:.2f}".format(*self.compute_lead(row, column, baseline))


def summarize_claims(table: MeanScores, published: MeanScores) -> list[str]:
    """Return each claim, with the count of rows that satisfy it and a list of the others."""
    claims = {
        "The system beats all three references": {row: _compute_mean_lead(means) > 0 for row, means in table.items()},
        "Its gain is no more than 1.5 dB, or 0.08 PESQ, under the paper's": {
            row: _compute_gain(table[row]) >= _compute_gain(means) - GAIN_TOLERANCE[row[0]]
            for row, means in published.items()
        },
        "`fast` has a higher PESQ than the system": {
            row: means["fast"] > means["Sys."] for row, means in table.items() if row[0] == "PESQ"
        },
    }
    lines = []
    for claim, results in claims.items():
        failures = ", ".join(f"{kind} {measure}" for (measure, kind), is_true in results.items() if not is_true)
        if results:
            suffix = f" Not in: {failures}." if failures else ""
            lines.append(f"{claim} in {sum(results.values())} of {len(results)} rows.{suffix}")
    return lines


def _compute_gain(means: dict[str, float]) -> float:
    return means["Sys."] - means["Noisy"]


def _compute_mean_lead(means: dict[str, float]) -> float:
    return means["Sys."] - max(means[name] for name in _REFERENCES)


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_<>\[\]&]", r"\\\g<0>", text)
