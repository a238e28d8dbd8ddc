"""The paper's baseline methods and its two experiments. See docs/paper.md."""

from gainhmm.paper import reference_implementation
from gainhmm.paper.evrc_suppressor import evrc
from gainhmm.paper.postprocessor import postprocess
from gainhmm.paper.references import denoise_with_ideal_detector, reference, speech_level
from gainhmm.paper.table import run_table

__all__ = [
    "denoise_with_ideal_detector",
    "evrc",
    "postprocess",
    "reference",
    "reference_implementation",
    "run_table",
    "speech_level",
]
