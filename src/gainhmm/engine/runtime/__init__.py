"""Compiler, memory layout, vectors, linear algebra and FFT. All uses of private Numba APIs are in this package."""
