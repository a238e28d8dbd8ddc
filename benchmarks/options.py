"""The command-line options that the benchmarks share."""

from pathlib import Path

import click

data_option = click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default="../shared/data",
    show_default=True,
    help="The directory of test recordings.",
)
jobs_option = click.option("--jobs", type=click.IntRange(1), default=1, help="How many processes score at once.")
write_option = click.option(
    "--write/--no-write",
    default=None,
    help="Put the tables into docs/benchmarks.md.  [default: unless only some of a table's rows were asked for]",
)
