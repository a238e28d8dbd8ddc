"""python -m benchmarks"""

from pathlib import Path

import click

from benchmarks import plot, summary
from benchmarks.options import data_option, jobs_option
from benchmarks.quality.__main__ import main as quality
from benchmarks.speed.__main__ import main as speed


@click.command()
@data_option
@jobs_option
@click.pass_context
def main(context: click.Context, data: Path, jobs: int) -> None:
    """Measure quality and speed, and write the tables and the plot of docs/benchmarks.md."""
    context.invoke(quality, data=data, jobs=jobs)
    context.invoke(speed, data=data)
    context.invoke(plot.main, data=data)
    context.invoke(summary.main, data=data)


if __name__ == "__main__":
    main()
