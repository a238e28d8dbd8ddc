"""From the posteriors of the HMM to a gain for each bin: features, the regression and the network."""
