"""`gainhmm live`."""

import math
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from gainhmm.cli._options import add_denoising_options
from gainhmm.cli._terminal import print_message, write_output
from gainhmm.presets import STREAM_PRESET

if TYPE_CHECKING:
    from gainhmm.integrations.microphone import LiveStream

REFRESH_S = 0.1
METER_CELLS = 15
METER_RANGE_DB = 60


def _parse_device(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


@click.command("live")
@click.option("--list", "--list-devices", "list_only", is_flag=True, help="List the sound devices, and stop.")
@click.option(
    "-i", "--input", "input_device", type=_parse_device, metavar="DEVICE", help="Its number, or part of its name."
)
@click.option("-o", "--output", "output_device", type=_parse_device, metavar="DEVICE", help="The same, for the output.")
@click.option("--rate", type=int, metavar="HZ", help="The sample rate.  [default: the input's own]")
@click.option("--channels", type=int, default=1, show_default=True, metavar="N", help="How many channels to pass.")
@click.option("--buffer", "buffer_ms", type=float, metavar="MS", help="Raise it to stop dropouts.  [default: 30]")
@click.option("--duration", type=click.FloatRange(0), default=math.inf, metavar="S", help="Stop after S seconds.")
@add_denoising_options(STREAM_PRESET)
def command(list_only: bool, duration: float, **options: Any) -> None:
    """Denoise a microphone to an output, until Ctrl-C.

    It uses the system's default devices unless you choose others. Wear headphones: a loudspeaker feeds back into the
    microphone.
    """
    from gainhmm.integrations.microphone import LiveStream, list_devices

    if list_only:
        write_output(f"{list_devices()}\n")
        return
    with LiveStream(**options) as stream:
        started = time.monotonic()
        with suppress(KeyboardInterrupt):
            rate, delay_ms = stream.denoiser.rate, 1000 * stream.delay
            print_message(f"Denoising {stream.route} at {rate} Hz, delay about {delay_ms:.0f} ms. Ctrl-C stops.")
            _show_meters(stream, started + duration)
        print_message(f"Ran for {time.monotonic() - started:.1f} s; dropouts: {stream.dropouts}")


def _show_meters(stream: "LiveStream", deadline: float) -> None:
    """Keep the meters on one line of a terminal. Elsewhere they would only fill a log."""
    is_terminal = sys.stderr.isatty()
    try:
        while time.monotonic() < deadline:
            time.sleep(REFRESH_S)
            input_meter, output_meter = map(_format_meter, stream.read_peak_levels())
            if is_terminal:
                click.echo(f"\rin {input_meter}  out {output_meter}  dropouts {stream.dropouts}", nl=False, err=True)
    finally:
        if is_terminal:
            click.echo(err=True)


def _format_meter(level_db: float) -> str:
    cell_count = round(METER_CELLS * max(0, 1 + level_db / METER_RANGE_DB))
    return f"[{'#' * cell_count:<{METER_CELLS}}] {level_db:3.0f} dB"
