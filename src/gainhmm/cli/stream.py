"""`gainhmm stream`."""

import logging
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click

from gainhmm.cli._options import add_denoising_options
from gainhmm.cli._terminal import check_audio_streams, write_output
from gainhmm.presets import STREAM_PRESET

_READ_BYTES = 1 << 16  # the most that one read takes; it never waits for this much


@click.command("stream")
@click.option("--rate", type=int, required=True, metavar="HZ", help="Samples per second.")
@click.option("--channels", type=int, default=1, show_default=True, metavar="N", help="Interleaved channels.")
@click.option(
    "--format",
    type=click.Choice(["s16le", "f32le", "mulaw", "alaw"]),
    default="s16le",
    show_default=True,
    help="How a sample is stored.",
)
@add_denoising_options(STREAM_PRESET)
def command(rate: int, channels: int, format: str, **options: Any) -> None:
    """Denoise raw samples from stdin to stdout, as they arrive.

    \b
    arecord -t raw -f S16_LE -r 16000 | gainhmm stream --rate 16000 | aplay -t raw -f S16_LE -r 16000
    """
    check_audio_streams(reads_stdin=True, writes_stdout=True)
    from gainhmm.audio_io.raw import RawCodec
    from gainhmm.audio_io.sources import prefix_errors_with_path
    from gainhmm.denoiser import AlignedDenoiser, Denoiser

    denoiser = AlignedDenoiser(Denoiser(rate, channels, **options))
    codec = RawCodec(format, channels)
    source: Any = sys.stdin.buffer

    def denoise_input() -> Iterator[bytes]:
        with prefix_errors_with_path(None):
            while data := source.read1(_READ_BYTES):
                yield codec.encode(denoiser.process(codec.decode(data)))
            if denoiser.frames:
                yield codec.encode(denoiser.flush())

    with suppress(BrokenPipeError):
        for data in denoise_input():
            write_output(data)
        if codec.leftover:
            logging.getLogger(__name__).warning("the input ended inside a frame; check --format and --channels")
