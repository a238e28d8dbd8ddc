"""`gainhmm report`."""

from pathlib import Path
from typing import Any

import click

from gainhmm.cli import denoise
from gainhmm.cli._options import add_denoising_options
from gainhmm.presets import RECORDING_PRESET

_FILE = click.Path(dir_okay=False, path_type=Path)
# The same objects as in `gainhmm denoise`, so that both commands parse and describe them alike.
_RANGE_OPTIONS = [option for option in denoise.command.params if option.name in ("noise_range", "keep")]


@click.command("report")
@click.argument("noisy", type=_FILE)
@click.option("-o", "--output", "page", type=_FILE, required=True, metavar="PAGE.html", help="The page to write.")
@click.option("--clean", type=_FILE, help="The same speech without the noise; adds scores.")
@click.option("--channel", type=int, metavar="N", help="Include only this channel, from 1.  [default: all]")
@click.option("--overwrite", is_flag=True, help="Replace the page if it is already there.")
@add_denoising_options(RECORDING_PRESET)
def command(noisy: Path, page: Path, **options: Any) -> None:
    """Write a page to hear and see a recording denoised.

    The page is one HTML file that needs no network. It switches between the original, the denoised and the removed
    audio, and plots their spectrograms and what the model tracked. It takes about 7 MB for each minute of a short mono
    recording, and about 50 MB for 20 minutes.
    """
    from gainhmm.evaluation.report import write_report

    write_report(noisy, page, **options)


command.params.extend(_RANGE_OPTIONS)
