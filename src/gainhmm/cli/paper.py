"""gainhmm paper"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from gainhmm.cli._terminal import print_message, write_output

_PATH = click.Path(path_type=Path)
_FILE = click.Path(dir_okay=False, path_type=Path)
_DIRECTORIES_HELP = """
TRAINING and TEST are directories of clean speech, such as TIMIT's. TEST needs 16 utterances. NOISE is a directory with
recordings of at least 5 s named babble and traffic (or highway). White noise is synthesized unless one is named white.
"""


def _add_corpus_options(function: Callable[..., None]) -> Callable[..., None]:
    """The arguments and options that both experiments take."""
    parameters = [click.argument(name, type=_PATH) for name in ("training", "test", "noise")]
    for kind in ("white", "traffic", "babble"):
        text = f"The {kind} noise, whatever its name. If repeated, the first is mixed in and the rest trained on."
        parameters.append(click.option(f"--{kind}", type=_FILE, multiple=True, help=text))
    parameters.append(click.option("--overwrite", is_flag=True, help="Replace existing output files."))
    for parameter in reversed(parameters):
        function = parameter(function)
    return function


@click.group("paper")
def command() -> None:
    """Repeat the experiments of Zhao and Kleijn (2006)."""


@command.command(epilog=_DIRECTORIES_HELP)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="paper-results",
    show_default=True,
    help="The directory for the CSV files and the plot.",
)
@click.option("--snr", "snr_db", type=float, metavar="DB", help="The input SNR.  [default: the paper's, 10]")
@click.option("--seed", type=int, default=0, show_default=True, help="Seeds the training and the white noise.")
@_add_corpus_options
def table(
    training: Path,
    test: Path,
    noise: Path,
    output: Path,
    snr_db: float | None,
    seed: int,
    overwrite: bool,
    **recordings: Any,
) -> None:
    """Train the models, and print Table 1 beside the paper's.

    Also writes the table and the per-utterance scores as CSV, and a plot of the tracked and true noise gains.
    """
    from gainhmm.paper.experiment import prepare_experiment
    from gainhmm.paper.output import check_output_paths, write_text
    from gainhmm.paper.plot import write_plot
    from gainhmm.paper.published import SNR_DB
    from gainhmm.paper.results import CSV_NAME, PLOT_NAME, UTTERANCE_CSV_NAME
    from gainhmm.paper.table import measure_table

    check_output_paths([output / CSV_NAME, output / UTTERANCE_CSV_NAME, output / PLOT_NAME], overwrite=overwrite)
    snr_db = SNR_DB if snr_db is None else snr_db
    experiment = prepare_experiment(training, test, noise, recordings, snr_db=snr_db, seed=seed)
    results = measure_table(experiment)
    write_text(output / CSV_NAME, results.format_csv())
    write_text(output / UTTERANCE_CSV_NAME, results.format_utterance_csv())
    write_plot(experiment, output / PLOT_NAME)
    write_output(f"{results.format_markdown()}\n")
    print_message(f"Wrote {CSV_NAME}, {UTTERANCE_CSV_NAME} and {PLOT_NAME} in {output}.")


@command.command(epilog=_DIRECTORIES_HELP)
@click.option("-o", "--output", "page", type=_FILE, required=True, metavar="PAGE.html", help="The page to write.")
@_add_corpus_options
def listen(training: Path, test: Path, noise: Path, page: Path, overwrite: bool, **recordings: Any) -> None:
    """Build the listening test: the system against EVRC.

    Give the page to each listener. Keep PAGE.key.json, which says which sound is which. Objective scores of the same
    pairs are printed.
    """
    from gainhmm.paper.experiment import prepare_experiment
    from gainhmm.paper.listening.key import get_key_path
    from gainhmm.paper.listening.page import write_test
    from gainhmm.paper.listening.pairs import format_objective_scores, process_mixtures, split_into_utterances
    from gainhmm.paper.output import check_output_paths

    key = get_key_path(page)
    check_output_paths([page, key], overwrite=overwrite)
    experiment = prepare_experiment(training, test, noise, recordings)
    pairs = process_mixtures(experiment)
    write_test(split_into_utterances(experiment, pairs), page)
    write_output(f"{format_objective_scores(experiment, pairs)}\n")
    print_message(f"Wrote {page} for the listeners. Keep {key}: `gainhmm paper ratings` needs it.")


@command.command()
@click.argument("key", type=_FILE)
@click.argument("answers", type=_FILE, nargs=-1, required=True)
def ratings(key: Path, answers: tuple[Path, ...]) -> None:
    """Turn listeners' answer files into Table 2.

    KEY is the PAGE.key.json that `gainhmm paper listen` wrote. ANSWERS are the files that the listeners downloaded.
    They may be partial. Several files of one listener are merged, and the latest rating of each pair counts.
    """
    from gainhmm.paper.listening.ratings import format_ratings, read_ratings

    write_output(f"{format_ratings(read_ratings(key, answers))}\n")
