"""python -m benchmarks.summary: the headline table, from the last results of both benchmarks."""

from pathlib import Path

import click

from benchmarks import page
from benchmarks.cache import CPU_TIMES, load_cached_result
from benchmarks.options import data_option
from benchmarks.peers import PEERS
from benchmarks.quality.metrics import compute_dnsmos
from benchmarks.quality.runs import BenchmarkRun
from benchmarks.quality.tables import make_mean_formatter
from benchmarks.speed.config import format_real_time_factor
from benchmarks.systems import OURS, UNPROCESSED, System
from gainhmm.paper.markdown import format_markdown_table

_PEER_NAMES = ("WebRTC", "DTLN", "UL-UNAS", "DeepFilterNet3")


def _format_row(system: System, data: Path) -> list[str]:
    runs = BenchmarkRun(system, "mixtures"), BenchmarkRun(system, "rooms"), BenchmarkRun(system, "real", compute_dnsmos)
    mixtures, rooms, real = records = [run.records(data) for run in runs]
    if None in records:
        raise click.ClickException(f"{system.name} has no current score; run python -m benchmarks.quality sets dnsmos")
    cells = [(mixtures, "pesq"), (mixtures, "stoi"), (mixtures, "si_sdr"), (rooms, "pesq"), (real, "ovrl_mos")]
    cpu_times = (load_cached_result(CPU_TIMES) or {}).get(system.name)
    return [
        f"`{system.name}`" if system.name in OURS else system.name,
        *(make_mean_formatter(name)(each, []) for each, name in cells),
        format_real_time_factor(next(iter(cpu_times.values())), 1) if cpu_times else "",
    ]


@click.command()
@data_option
def main(data: Path) -> None:
    """Write the table at the top of docs/benchmarks.md."""
    systems = [UNPROCESSED, *OURS.values(), *(PEERS[name] for name in _PEER_NAMES)]
    header = ["", "PESQ", "STOI", "SI-SDR, dB", "PESQ in rooms", "DNSMOS, real recordings", "Times real time"]
    page.publish("summary", format_markdown_table(header, (_format_row(system, data) for system in systems)))


if __name__ == "__main__":
    main()
