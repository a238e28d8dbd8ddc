"""Training examples: pairs of noisy input and target, mixed at random from the corpus and from synthetic signals."""
