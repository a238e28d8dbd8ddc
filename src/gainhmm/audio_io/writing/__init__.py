"""From blocks of samples to an output file."""
