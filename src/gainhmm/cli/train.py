"""`gainhmm train`"""

from pathlib import Path

import click

from gainhmm.cli._terminal import print_message
from gainhmm.errors import GainHmmError
from gainhmm.paths import get_file_type, is_directory
from gainhmm.presets import PRESETS


@click.command("train")
@click.argument("kind", type=click.Choice(["speech", "noise"]))
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path), help="The model file to write.")
@click.option(
    "--preset",
    type=click.Choice(list(PRESETS)),
    default="fast",
    show_default=True,
    help="`paper` trains AR models at 8 kHz, as the paper does. The others all train the same model.",
)
@click.option("--states", type=int, help="States of the HMM.  [default: the preset's own]")
@click.option("--mixtures", type=int, help="Components in each state.  [default: the preset's own]")
@click.option("--seed", default=0, show_default=True, help="The same seed and audio give the same model.")
@click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")
def command(
    kind: str,
    inputs: tuple[Path, ...],
    output: Path,
    preset: str,
    states: int | None,
    mixtures: int | None,
    seed: int,
    overwrite: bool,
) -> None:
    """Learn a model of a voice, or of a noise.

    Each INPUT is a file or a directory that contains clean speech or the noise alone.
    """
    from gainhmm.training import train_noise, train_speech

    _check_output(output, inputs, overwrite=overwrite)
    train = train_speech if kind == "speech" else train_noise
    model = train(inputs, states=states, mixtures=mixtures, seed=seed, preset=preset, progress=True)
    model.save(output)
    print_message(
        f"{output}: a {kind} model, {model.states} × {model.mixtures} components, up to {model.bandwidth:g} Hz. "
        f"Log-likelihood per frame {model.history[0]:.1f} to {model.history[-1]:.1f} in {len(model.history)} steps."
    )


def _check_output(output: Path, inputs: tuple[Path, ...], *, overwrite: bool) -> None:
    """Raise before training, which can take minutes."""
    from gainhmm.audio_io import find_audio
    from gainhmm.models.hmm import check_save_path

    try:
        output.stat()
    except FileNotFoundError:
        return
    except OSError as error:
        raise GainHmmError(f"cannot write {output}: {error.strerror}") from error
    recordings = [file for path in inputs for file in (find_audio(path) if is_directory(path) else [path])]
    if is_directory(output) or any(get_file_type(path) and output.samefile(path) for path in recordings):
        raise GainHmmError(f"{output}: is a directory or an input. Name a new file for the model.")
    check_save_path(output)
    if not overwrite:
        raise GainHmmError(f"{output}: already exists. Choose another name, or pass --overwrite.")
