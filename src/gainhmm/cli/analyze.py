"""`gainhmm analyze`."""

import sys
from pathlib import Path

import click

from gainhmm.cli._terminal import check_audio_streams, print_results
from gainhmm.errors import GainHmmError


@click.command("analyze")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(allow_dash=True, readable=False))
@click.option(
    "--format",
    "style",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    show_default=True,
    help="How the results are printed. JSON also has the speech segments.",
)
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Files at once.  [default: one for each core]")
def command(inputs: tuple[str, ...], style: str, jobs: int | None) -> None:
    """Measure the SNR, speech duration, levels, bandwidth and clipping of audio files, videos or directories.

    An INPUT of - is stdin.
    """
    check_audio_streams(reads_stdin="-" in inputs, writes_stdout=False)
    if "" in inputs or inputs.count("-") > 1:
        raise GainHmmError("an input is an empty name, or standard input is given twice")
    from gainhmm.analysis.batch import analyze_sources
    from gainhmm.analysis.formats import FORMATTERS

    results = analyze_sources([None if name == "-" else Path(name) for name in inputs], jobs, None)
    print_results(FORMATTERS[style](results), style)
    if any(result.error for result in results):
        sys.exit(1)
