"""The training speech, and the part of it that is held out for development."""

import argparse
import zlib
from pathlib import Path

from gainhmm.audio_io import find_audio

RATE = 16000


def create_parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, default=Path("../shared/data"), help="contains speech/train")
    return arguments


def list_speech_files(data, *, is_held_out):
    """One speaker in ten is held out."""
    paths = find_audio(data / "speech" / "train")
    return [path for path in paths if (zlib.crc32(path.name.split("-")[0].encode()) % 10 == 0) == is_held_out]
