"""gainhmm score"""

import sys
from pathlib import Path

import click

from gainhmm.cli._terminal import print_message, print_results
from gainhmm.paths import is_directory


@click.command()
@click.argument("clean", type=click.Path(path_type=Path))
@click.argument("denoised", type=click.Path(path_type=Path))
@click.option(
    "--format",
    "style",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    show_default=True,
    help="How the scores are printed.",
)
def command(clean: Path, denoised: Path, style: str) -> None:
    """Measure how close denoised audio is to the clean original.

    CLEAN and DENOISED are two files, or two directories whose files are paired by name. The measures are PESQ, STOI,
    and SI-SDR, SNR and segmental SNR in dB. What a measure cannot score is reported.
    """
    from gainhmm.evaluation import score_files
    from gainhmm.evaluation.formats import FORMATTERS, describe_problems

    scoring = score_files(clean, denoised)
    is_hidden = not (is_directory(clean) and sys.stderr.isatty())
    with click.progressbar(scoring, label="Scoring", show_pos=True, file=sys.stderr, hidden=is_hidden) as progress:
        results = list(progress)
    print_results(FORMATTERS[style](results), style)
    for result in results:
        if problem := describe_problems(result):
            print_message(f"{result.name}: {problem}")
    if any(result.error for result in results):
        sys.exit(1)
