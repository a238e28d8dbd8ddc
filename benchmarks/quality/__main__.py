"""python -m benchmarks.quality"""

from pathlib import Path

import click

from benchmarks import page
from benchmarks.options import data_option, jobs_option, write_option
from benchmarks.peers import PEERS
from benchmarks.quality.runs import execute_runs
from benchmarks.quality.tables import TABLE_NAMES, create_tables
from benchmarks.quality.variants import VARIANTS
from benchmarks.sets import SET_NAMES
from benchmarks.systems import OURS, PAPER, UNPROCESSED, PresetSystem, System

_SYSTEMS = ("ours", "peers", UNPROCESSED.name, PAPER.name, *OURS, *PEERS, *VARIANTS)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(TABLE_NAMES))
@click.option("--only", multiple=True, type=click.Choice(_SYSTEMS), help="Run only this system; may be repeated.")
@click.option("--set", "set_names", multiple=True, type=click.Choice(SET_NAMES), help="Run only on this set.")
@click.option("--fresh", is_flag=True, help="Run again what has a kept result.")
@data_option
@jobs_option
@write_option
def main(
    parts: tuple[str, ...],
    only: tuple[str, ...],
    set_names: tuple[str, ...],
    fresh: bool,
    data: Path,
    jobs: int,
    write: bool | None,
) -> None:
    """Score our presets and the peers. With no part named, every part runs."""
    known = create_tables(data)
    for part in parts or TABLE_NAMES:
        runs = [
            t for t in known[part].runs() if _is_selected(t.system, only) and t.set_name in (set_names or SET_NAMES)
        ]
        execute_runs(runs, data, jobs=jobs, fresh=fresh)
        page.publish(part, known[part].render(data), write=not (only or set_names) if write is None else write)


def _is_selected(system: System, only: tuple[str, ...]) -> bool:
    """The unprocessed input always runs, as the others are set against it. "fast" also picks "fast, 6 dB"."""
    names = {system.name, system.name.split(",")[0], "ours" if isinstance(system, PresetSystem) else "peers"}
    return not only or system is UNPROCESSED or not names.isdisjoint(only)


if __name__ == "__main__":
    main()
