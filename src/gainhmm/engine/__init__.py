"""The compiled engine. `stream.py` orders the three stages of a frame: analysis, filter and synthesis."""
