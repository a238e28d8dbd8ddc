"""The tone canceller of `best`, which subtracts hum and other stationary tones before the analysis."""
