"""The trained filters as PyTorch modules, and their trainer."""
