"""The dual-path network, causal or bidirectional. `recipes/networks/dual_path.py` has the same graph for training."""
