"""Train the bundled speech models with the product's own trainer."""

from dataclasses import replace

import gainhmm
from gainhmm.models.bundled import DIRECTORY
from recipes import sources

PAPER = gainhmm.PRESETS["paper"]
MODELS = {
    "fast": gainhmm.PRESETS["fast"],
    "paper": PAPER,
    "paper-rigid": replace(PAPER, speech_gain="rigid"),  # for Ref. A and C
    "paper-flat": replace(PAPER, speech_gain="flat"),  # for Ref. B
}

if __name__ == "__main__":
    parser = sources.create_parser(__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    arguments = parser.parse_args()
    for name in arguments.models:
        files = sources.list_speech_files(arguments.data, is_held_out=False)
        model = gainhmm.train_speech(files, preset=MODELS[name], progress=True)
        model.save(DIRECTORY / f"speech-{name}.npz")
        print(
            name, model, f"log-likelihood {model.history[0]:.2f} to {model.history[-1]:.2f}, {len(model.history)} steps"
        )
