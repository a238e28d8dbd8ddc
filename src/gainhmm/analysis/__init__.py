"""Where a recording has speech, how noisy it is, and whether it is band-limited or clipped."""

from gainhmm.analysis.batch import FileAnalysis, analyze_files
from gainhmm.analysis.recording import AudioAnalysis, analyze_audio

__all__ = ["AudioAnalysis", "FileAnalysis", "analyze_audio", "analyze_files"]
