"""Reading and writing audio files, block by block. PyAV is imported only when a file needs it."""

from gainhmm.audio_io.directories import find_audio
from gainhmm.audio_io.reading import read_audio, read_blocks

__all__ = ["find_audio", "read_audio", "read_blocks"]
