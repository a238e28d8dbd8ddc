"""From the bytes of a file or pipe to blocks of samples."""

from gainhmm.audio_io.reading.arrays import open_track, read_audio, read_blocks

__all__ = ["open_track", "read_audio", "read_blocks"]
