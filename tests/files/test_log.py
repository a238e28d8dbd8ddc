"""The log of a batch has a whole line for every finished file, however the batch ends."""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

from gainhmm import GainHmmError, denoise_files
from tests.audio_io.tools import write_wav


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_inputs(file_count, frame_count):
    write_wav("calls/0.wav", frame_count)
    for index in range(1, file_count):
        Path(f"calls/{index}.wav").hardlink_to("calls/0.wav")


def read_logged_outputs():
    return sorted(Path(json.loads(line)["output"]) for line in Path("log").read_text().splitlines())


def list_outputs():
    return sorted(Path().glob("clean/[0-9]*"))


def wait_for_outputs(count):
    deadline = time.monotonic() + 120
    while len(list_outputs()) < count and time.monotonic() < deadline:
        time.sleep(0.005)


def test_a_kill_loses_at_most_one_line_for_each_worker():
    create_inputs(3000, 2000)
    arguments = ["denoise", "calls", "-o", "clean", "--preset", "fast", "-j", "2", "--log", "log"]
    with subprocess.Popen([sys.executable, "-m", "gainhmm", *arguments]) as process:
        wait_for_outputs(20)
        process.kill()
    assert 20 <= len(list_outputs()) < 3000
    assert len(list_outputs()) - len(read_logged_outputs()) <= 2


@mock.patch.dict(os.environ)  # Dask sets thread counts there for good
def test_ctrl_c_on_dask_stops_the_workers_and_logs_every_output():
    distributed = pytest.importorskip("distributed")
    create_inputs(150, 160_000)

    def interrupt_batch():
        wait_for_outputs(4)
        signal.raise_signal(signal.SIGINT)

    cluster = distributed.LocalCluster(
        1, threads_per_worker=2, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client, pytest.raises(KeyboardInterrupt):
        threading.Thread(target=interrupt_batch).start()
        denoise_files("calls", "clean", preset="fast", log="log", executor=client.get_executor(pure=False))
    assert 4 <= len(list_outputs()) < 150
    assert read_logged_outputs() == sorted(Path("clean").iterdir())


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_inside_a_finalizer_stops_the_batch():
    create_inputs(40, 2000)

    class InterruptedFinalizer:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    class Executor(ThreadPoolExecutor):
        def submit(self, *arguments):
            InterruptedFinalizer()
            return super().submit(*arguments)

    with Executor(1) as executor, pytest.raises(KeyboardInterrupt):
        denoise_files("calls", "clean", preset="fast", log="log", executor=executor)
    assert len(list_outputs()) < 40
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_full_disk_leaves_only_whole_lines():
    create_inputs(12, 100)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(GainHmmError, match="cannot write the log"):
            denoise_files("calls", "clean", preset="fast", log="log")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    line_count = len(read_logged_outputs())
    denoise_files("calls", "clean", preset="fast", log="log", skip_existing=True)
    assert len(read_logged_outputs()) == line_count + 12 > 12


def test_a_partial_line_does_not_corrupt_the_next_record():
    create_inputs(1, 100)
    Path("log").write_text('{"input": "calls/')
    denoise_files("calls", "clean", preset="fast", log="log")
    assert json.loads(Path("log").read_text().splitlines()[1])["status"] == "done"
