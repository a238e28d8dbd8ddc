"""Building the test's page. Only the key identifies its signals."""

import base64
import io
import json
import math
import secrets
from pathlib import Path
from string import Template

import numpy as np
import soundfile

from gainhmm.engine.runtime.memory import Float64Array
from gainhmm.evaluation.report.resources import read_assets, read_style
from gainhmm.paper.listening.key import get_key_path, write_key
from gainhmm.paper.listening.pairs import Pair
from gainhmm.paper.narrowband import RATE
from gainhmm.paper.output import write_text

_MAX_PEAK = 0.99
_RESPONSE_TIME_S = 5.0  # assumed for each pair, in addition to its two signals, in the page's estimate of its duration


def write_test(pairs: list[Pair], page: Path) -> None:
    """Write the page and its key. The pairs are stored in a secret order, and shuffled again for each listener."""
    rng, test_id = secrets.SystemRandom(), secrets.token_hex(8)
    gain = _MAX_PEAK / max(_MAX_PEAK, *(np.abs([pair.system, pair.evrc]).max() for pair in pairs))
    urls, key_pairs = [], []
    for pair in rng.sample(pairs, len(pairs)):
        system_index = rng.randrange(2)
        signals = (pair.evrc, pair.system) if system_index else (pair.system, pair.evrc)
        urls.append([_encode_data_url(gain * signal) for signal in signals])
        key_pairs.append({"noise": pair.noise, "system": system_index})
    html = Template(read_assets(__package__, "page.html")).substitute(
        style=read_style(__package__),
        duration_minutes=math.ceil(sum(2 * len(pair.system) / RATE + _RESPONSE_TIME_S for pair in pairs) / 60),
        data=json.dumps({"test": test_id, "sounds": urls}),
        script=read_assets(__package__, "storage.js", "page.js"),
    )
    write_key(get_key_path(page), {"test": test_id, "pairs": key_pairs})
    write_text(page, html)


def _encode_data_url(signal: Float64Array) -> str:
    """Encode as uncompressed WAV, since a lossy codec would add its own artifacts."""
    file = io.BytesIO()
    soundfile.write(file, signal, RATE, "PCM_16", format="WAV")
    return "data:audio/wav;base64," + base64.b64encode(file.getvalue()).decode()
