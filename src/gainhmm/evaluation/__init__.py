"""Scoring a denoised recording."""

from gainhmm.evaluation.pairs import FileScores, mean_scores, score_files
from gainhmm.evaluation.scores import Scores, score

__all__ = ["FileScores", "Scores", "mean_scores", "score", "score_files"]
