"""Draw the README's spectrograms of the sample recording, before and after."""

import numpy as np
import soundfile
from matplotlib.figure import Figure

import gainhmm

if __name__ == "__main__":
    audio, rate = soundfile.read("docs/sample.flac")
    figure = Figure((10, 2.4), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for panel, title, samples in zip(panels, ("Before", "After"), (audio, gainhmm.denoise(audio, rate)), strict=True):
        panel.specgram(samples, NFFT=512, Fs=rate, noverlap=384, cmap="magma", vmin=-95, vmax=-35)
        panel.set(title=title, xlabel="Seconds")
    panels[0].set(ylabel="kHz", yticks=np.arange(0, 8001, 2000), yticklabels=range(0, 9, 2))
    figure.savefig("docs/images/before-after.png", dpi=110)
