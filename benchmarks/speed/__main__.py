"""python -m benchmarks.speed"""

from pathlib import Path

import click

from benchmarks import page
from benchmarks.options import data_option, write_option
from benchmarks.speed import throughput
from benchmarks.speed.config import SpeedConfig
from benchmarks.speed.serving import measure_serving
from benchmarks.speed.startup import measure_startup
from benchmarks.speed.timing import pin_to_cores
from benchmarks.systems import OURS

PARTS = {
    "webrtc": throughput.measure_against_webrtc,
    "avx2": throughput.measure_avx2_build,
    "rates": throughput.measure_rates,
    "paper": throughput.measure_paper,
    "peers": throughput.measure_peers,
    "serving": measure_serving,
    "startup": measure_startup,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--only", multiple=True, type=click.Choice(list(OURS)), help="Time only this preset; may be repeated.")
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True, help="Runs behind each median.")
@data_option
@write_option
def main(parts: tuple[str, ...], only: tuple[str, ...], rounds: int, data: Path, write: bool | None) -> None:
    """Time our presets and the peers in turn on one core. With no part named, every part runs."""
    config = SpeedConfig(data, only or tuple(OURS), rounds)
    with pin_to_cores(1):
        for part in parts or PARTS:
            page.publish(f"speed-{part}", PARTS[part](config), write=not only if write is None else write)


if __name__ == "__main__":
    main()
