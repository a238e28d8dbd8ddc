"""Quality and speed beside other denoisers. Run from the repository root; docs/benchmarks.md has the method."""

import os

# Every system gets one thread. These are read when NumPy and PyTorch are first imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime sends usage data by default
