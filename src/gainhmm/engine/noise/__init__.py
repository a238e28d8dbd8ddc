"""Noise estimation without a model: the speech presence probability (SPP) tracker and minimum statistics."""
