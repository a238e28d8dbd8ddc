"""The options of every command that denoises."""

from collections.abc import Callable
from pathlib import Path

import click

from gainhmm.presets import PRESETS

_FILE = click.Path(path_type=Path)


def add_denoising_options(default_preset: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add the options of `resolve_options` to a command, named as the library names them."""
    options = [
        click.option(
            "--preset",
            type=click.Choice(list(PRESETS)),
            default=default_preset,
            show_default=True,
            help="Which denoiser runs.",
        ),
        click.option("--noise", type=_FILE, metavar="FILE", help="A noise model, or a recording of the noise alone."),
        click.option(
            "--speech", type=_FILE, metavar="MODEL", help="A speech model to use in place of the bundled one."
        ),
        click.option(
            "--max-attenuation",
            "max_attenuation_db",
            type=float,
            metavar="DB",
            help="Attenuate the noise by at most this much; inf for no limit.  [default: the preset's own]",
        ),
        click.option(
            "--suppress-background-speech", is_flag=True, help="Remove speakers who are far quieter than the main one."
        ),
        click.option(
            "--preserve-music/--no-preserve-music",
            default=None,
            help="Pass music that plays alone through.  [default: on, in the preset best]",
        ),
    ]

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate
