"""python -m benchmarks.plot: quality against processor time, from the last results of both benchmarks."""

from pathlib import Path
from statistics import fmean

import click
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from benchmarks.cache import CPU_TIMES, load_cached_result
from benchmarks.options import data_option
from benchmarks.page import PAGE
from benchmarks.peers import CLASSICAL, NEURAL
from benchmarks.quality.runs import BenchmarkRun
from benchmarks.systems import OURS, UNPROCESSED, System

IMAGE = PAGE.parent / "images" / "quality-vs-cpu.png"

_PANELS = {"mixtures": "16000", "fullband": "48000"}
_GROUPS = (
    ("gainhmm", OURS.values(), "#d55e00", "o"),
    ("Classical", CLASSICAL, "#555555", "s"),
    ("Neural", NEURAL, "#0072b2", "^"),
)


def _get_mean_pesq(system: System, set_name: str, data: Path) -> float:
    records = BenchmarkRun(system, set_name).records(data)
    if records is None:
        raise click.ClickException(f"{system.name} has no current score; run python -m benchmarks.quality sets")
    return fmean(record["pesq"] for record in records if record["pesq"] is not None)


def _get_seconds_per_hour(system: System, rate: str) -> float:
    costs = (load_cached_result(CPU_TIMES) or {}).get(system.name)
    if costs is None:
        raise click.ClickException(f"{system.name} has not been timed; run python -m benchmarks.speed peers")
    return 3600 * costs.get(rate, next(iter(costs.values())))  # a peer with one rate is given resampled audio


def _draw_panel(axes: Axes, set_name: str, rate: str, data: Path) -> None:
    axes.axhline(
        _get_mean_pesq(UNPROCESSED, set_name, data), color="#999999", linestyle="--", linewidth=1, label="Unprocessed"
    )
    for label, systems, color, marker in _GROUPS:
        points = {s.name: (_get_seconds_per_hour(s, rate), _get_mean_pesq(s, set_name, data)) for s in systems}
        costs, scores = zip(*points.values(), strict=True)
        axes.scatter(costs, scores, color=color, marker=marker, s=55, label=label, zorder=3)
        for name, point in points.items():
            offset = (0, -14) if name in ("GTCRN", "DeepFilterNet3") else (0, 7)  # they are close to UL-UNAS
            axes.annotate(name, point, xytext=offset, textcoords="offset points", ha="center", color=color, size=9)
    axes.set(title=f"{set_name}, {rate[:2]} kHz", xscale="log", xlabel="Processor seconds for an hour of audio")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.margins(0.14, 0.1)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


@click.command()
@data_option
def main(data: Path) -> None:
    """Draw docs/images/quality-vs-cpu.png."""
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    panels = figure.subplots(1, len(_PANELS), sharey=True)
    for axes, (set_name, rate) in zip(panels, _PANELS.items(), strict=True):
        _draw_panel(axes, set_name, rate, data)
    panels[0].set_ylabel("PESQ (higher is better)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    IMAGE.parent.mkdir(exist_ok=True)
    figure.savefig(IMAGE, dpi=130)


if __name__ == "__main__":
    main()
