"""`gainhmm inspect`."""

import os
from pathlib import Path

import click

from gainhmm.cli._terminal import print_message
from gainhmm.presets import PRESETS

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("inspect")
@click.argument("model")
@click.option("-o", "--output", type=_FILE, required=True, metavar="PLOT.png", help="The plot: PNG, SVG or PDF.")
@click.option("--overwrite", is_flag=True, help="Replace the plot if it exists.")
def command(model: str, output: Path, overwrite: bool) -> None:
    """Plot a model's spectra, gain priors and transitions.

    MODEL is a speech or noise model file, or the name of a preset, such as paper, for its bundled speech model.
    """
    from gainhmm.models import load_model
    from gainhmm.options import resolve_options
    from gainhmm.paper.model_plot import write_model_plot
    from gainhmm.paper.output import check_output_paths

    check_output_paths([output], overwrite=overwrite)
    is_preset = model in PRESETS and not os.path.isfile(model)  # noqa: PTH113
    write_model_plot(resolve_options(model).speech_model if is_preset else load_model(model), output)
    print_message(f"Wrote {output}.")
