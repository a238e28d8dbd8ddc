"""Samples to spectra and back: framing, the frequency grid, the filterbank, pitch and overlap-add."""
