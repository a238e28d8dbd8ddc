"""The compile cache, the compiler subprocess, the bounds-checked mode, and the generated code."""

import os
import platform
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gainhmm
from gainhmm.engine.runtime.cache import PORTABLE_TARGET

PROBE = """
import os, time
from gainhmm.engine.hmm.forward import compute_softmax
from gainhmm.engine.runtime.compiler import kernel
from gainhmm.engine.runtime.linalg import dot
from gainhmm.engine.runtime.memory import Float32Array

if os.environ.get("BLOCKED_PARENT_PID") == str(os.getppid()):  # stands in for a long compilation
    with open("started", "w"):
        time.sleep(600)

@kernel
def square(x: Float32Array) -> int:
    return max(int(dot(x, x, 16)), 0)

@kernel
def normalize(x: Float32Array) -> int:
    compute_softmax(x, x, 16)
    return int(16 * x[0])
"""
RUN = """
import logging, sys, numpy, probe
logging.basicConfig(level=logging.INFO, format="%(message).9s", stream=sys.stdout)
print(probe.square.load()(numpy.ones(16, "float32")))
"""
WITHOUT_INTERPRETER = "import sys; sys.executable = ''\n"
START_BLOCKED_COMPILATION = """
import os, signal, threading, numpy, probe
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["BLOCKED_PARENT_PID"] = str(os.getpid())
os.mkfifo("started")
thread = threading.Thread(target=probe.square.load)
thread.start()
open("started").close()
"""
x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="tests x86-64 code")


@pytest.fixture
def installation(tmp_path):
    """A copy of the package, beside a module with two small kernels."""
    ignored = shutil.ignore_patterns("__pycache__", "*.npz")
    shutil.copytree(Path(gainhmm.__file__).parent, tmp_path / "first" / "gainhmm", ignore=ignored)
    (tmp_path / "first" / "probe.py").write_text(PROBE)
    return tmp_path / "first"


def run_script(directory, script=RUN, *, expected_status=0, **variables):
    """Run `script` in a new process group, and return the words of its stdout."""
    defaults = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(directory / "home"), "GAINHMM_BOUNDS_CHECK": "0"}
    command, environment = [sys.executable, "-B", "-c", script], os.environ | defaults | variables
    with subprocess.Popen(
        command, cwd=directory, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            stdout, _ = process.communicate(timeout=180)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert process.returncode == expected_status
    return stdout.split()


@pytest.mark.parametrize(
    ("kernel", "path", "old", "new", "results"),
    [
        ("square", "runtime/linalg.py", "load(a, i) * load(b, i)", "load(a, i) + load(b, i)", ("16", "32")),
        ("normalize", "hmm/forward.py", "inverse = 1 /", "inverse = 2 /", ("1", "2")),
    ],
)
def test_edit_to_a_step_in_any_subpackage_invalidates_the_cache(installation, kernel, path, old, new, results):
    script = RUN.replace("square", kernel)
    assert run_script(installation, script) == ["Compiling", results[0]]
    assert run_script(installation, script) == [results[0]]
    source_path = installation / "gainhmm" / "engine" / path
    status = source_path.stat()
    source_path.write_text(source_path.read_text().replace(old, new))
    os.utime(source_path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert run_script(installation, script) == ["Compiling", results[1]]


def test_upgrade_under_a_running_process_does_not_corrupt_the_cache(installation):
    upgrade = """
import pathlib, probe
path = pathlib.Path("gainhmm/engine/runtime/linalg.py")
path.write_text(path.read_text().replace("load(a, i) * load(b, i)", "load(a, i) + load(b, i)"))
"""
    assert run_script(installation, upgrade + RUN) == ["Compiling", "16"]
    assert run_script(installation) == ["Compiling", "32"]


@x86_64
def test_portable_build_is_reused_by_a_copy_with_new_file_times(installation):
    assert run_script(installation, **PORTABLE_TARGET) == ["Compiling", "16"]
    copy = shutil.copytree(installation, installation.with_name("second"), copy_function=shutil.copy)
    assert run_script(copy) == ["16"]


def test_unwritable_or_corrupt_cache_causes_compilation(installation):
    assert run_script(installation, NUMBA_CACHE_DIR=str(installation / "probe.py" / "cache")) == ["Compiling", "16"]
    run_script(installation)
    (build_path,) = installation.rglob("*.code")
    build = bytearray(build_path.read_bytes())
    build[len(build) // 8 : len(build) // 2] = bytes(len(build) // 2 - len(build) // 8)
    build_path.write_bytes(build)
    assert run_script(installation) == ["Compiling", "16"]


@pytest.mark.parametrize("setting", [{"NUMBA_OPT": "0"}, {"NUMBA_DISABLE_JIT": "1"}])
def test_numba_debug_settings_do_not_reach_the_cache(installation, setting):
    def pop_object_size():
        (build_path,) = installation.rglob("*.code")
        script = f"import pickle, zlib; print(len(pickle.loads(zlib.decompress({build_path.read_bytes()}))[0][2][0]))"
        build_path.unlink()
        return run_script(installation, script)

    assert run_script(installation, WITHOUT_INTERPRETER + RUN, **setting) == ["Compiling", "16"]
    assert run_script(installation) == ["Compiling", "16"]  # the in-process build was not stored
    expected_size = pop_object_size()
    assert run_script(installation, **setting) == ["Compiling", "16"]
    assert pop_object_size() == expected_size


def test_ctrl_c_ends_a_compilation_that_several_threads_wait_for(installation):
    interrupt = "threading.Thread(target=probe.square.load).start()\nos.killpg(0, signal.SIGINT)\nthread.join()"
    script = START_BLOCKED_COMPILATION + interrupt
    run_script(installation, script, expected_status=-signal.SIGINT)
    assert not list(installation.rglob("*.code"))


def test_child_forked_during_compilation_can_load_the_kernel(installation):
    fork = """
if (child_pid := os.fork()) == 0:
    print(probe.square.load()(numpy.ones(16, "float32")), flush=True)
    os._exit(0)
os.waitpid(child_pid, 0)
os.killpg(0, signal.SIGTERM)
"""
    assert run_script(installation, START_BLOCKED_COMPILATION + fork, expected_status=-signal.SIGTERM) == ["16"]


def test_bounds_checked_mode_raises_for_each_kind_of_array(installation):
    script = """
from dataclasses import dataclass
import numpy as np
from gainhmm.engine.runtime.compiler import kernel
from gainhmm.engine.runtime.memory import Float32Array, pack_struct
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import splat, store

@dataclass
class Pair:
    first: Float32Array
    second: Float32Array

@kernel
def access(pair: Pair, argument: Float32Array, source: int, index: int, is_vector: bool) -> int:
    scratch = allocate_scratch(20)
    array = (pair.first if source == 0 else argument if source == 1 else scratch) + 2
    if is_vector:
        store(array, index - 2, splat(1))
    return int(array[index - 2] != array[index - 2])

def main():
    pair, argument = pack_struct(Pair(np.zeros(20), np.zeros(20))), np.zeros(20, np.float32)
    for source in range(3):
        for index, is_vector in ((0, 0), (19, 0), (4, 1), (-1, 0), (20, 0), (5, 1)):
            try:
                print(access.load()(pair, argument, source, index, is_vector))
            except IndexError:
                print("error")
"""
    (installation / "script.py").write_text(script)
    errors, scratch_results = ["error"] * 3, ["1", "1", "0"]  # scratch is NaN until it is written
    results = run_script(installation, "import script; script.main()", GAINHMM_BOUNDS_CHECK="1")
    assert results == (["0"] * 3 + errors) * 2 + scratch_results + errors


@x86_64
def test_gain_solver_is_vectorized_on_avx2(installation):
    script = """
from pathlib import Path
from gainhmm.engine.analysis import AnalysisState
from gainhmm.engine.hmm.gains import solve_gains
from gainhmm.engine.hmm.tables import HmmTables
from gainhmm.engine.runtime.compiler import kernel

@kernel
def solve(hmm: HmmTables, count: int, state: AnalysisState) -> int:
    speech, noise = state.speech_candidates, state.noise_candidates
    solve_gains(hmm, count, state.bands, speech, noise, state.forward.log_joints, state.gains)
    return 0

Path("solve.s").write_text(solve.compile().library.get_asm_str())
"""
    (installation / "script.py").write_text(script)
    run_script(installation, "import script", **PORTABLE_TARGET)
    assembly = (installation / "solve.s").read_text()
    assert len(re.findall(r"vfn?m(add|sub)\d+ps.*%ymm", assembly)) > 50
    assert len(re.findall(r"\bv(mul|div|fmadd\d+)ss", assembly)) < 5
    assert "%zmm" not in assembly
    assert "NRT_" not in assembly


def test_process_never_compiles(monkeypatch):
    denoiser = gainhmm.Denoiser(16000)
    monkeypatch.setattr("numba.core.dispatcher.Dispatcher.compile", lambda *_: pytest.fail("compiled"))
    monkeypatch.setattr("gainhmm.engine.runtime.compiler.Kernel.load", lambda *_: pytest.fail("loaded"))
    for dtype in ("float32", "float64", "int16", "int32", ">i2"):
        for chunk in (np.ones(640, dtype), np.ones(640, dtype)[::2], np.broadcast_to(np.ones(1, dtype), (320, 1))):
            assert denoiser.process(chunk).shape == chunk.shape
