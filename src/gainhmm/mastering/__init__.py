"""The processing after the denoiser that needs a whole track: the leveler, loudness normalization and the limiter."""
