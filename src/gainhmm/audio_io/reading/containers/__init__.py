"""Parsers for the parts of containers that FFmpeg gets wrong or does not expose. They do not import PyAV."""
