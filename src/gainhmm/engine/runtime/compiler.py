"""The `step` and `kernel` decorators.

A kernel is compiled in a subprocess. The calling process holds no Numba lock in the meantime, so it can be interrupted
or forked, and its own Numba settings do not affect the cached code.
"""

import functools
import logging
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import typing
import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numba
from numba._dynfunc import make_function
from numba.core import serialize, types
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target

from gainhmm.engine.runtime import cache
from gainhmm.engine.runtime.pointers import get_numba_type

_config: Any = numba.config
# The values of Numba's settings under which cached code is compiled.
_STANDARD_SETTINGS = {"OPT": 3, "LOOP_VECTORIZE": 1, "DISABLE_JIT": 0}
_UNUSED_PASSES = ("inline_closure_likes", "nopython_rewrites", "inline_overloads")
_SUBPROCESS_SCRIPT = f"""
import gc, signal, sys
gc.disable()  # the process is short-lived, and collecting takes a tenth of its time
if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
from {__name__} import write_build_to_stdout
write_build_to_stdout(*sys.argv[1:])
"""
_load_lock = threading.Lock()  # one thread compiles, and the others wait for its result
# For this long after Ctrl-C ends a compilation, worker threads raise KeyboardInterrupt instead of starting another.
_INTERRUPT_PROPAGATION_S = 1.0


def _reset_locks_in_child() -> None:
    global _load_lock
    _load_lock = threading.Lock()
    global_compiler_lock.release()


if hasattr(os, "register_at_fork"):  # a child must not inherit a lock that another thread holds
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=_reset_locks_in_child,
    )


class _StepCompiler(Compiler):
    """Stops at LLVM IR, which the kernel links in and optimizes.

    Numba would otherwise optimize and emit machine code for each step with all its callees, at every level of nesting.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        state: Any = self.state
        state.library = library = state.targetctx.codegen().create_library("step")
        library._optimize_final_module = lambda: None
        library._finalize_final_module = lambda: setattr(library, "_finalized", True)
        # The result only identifies the step to Numba: it has no address, and is never called.
        state.targetctx.get_executable = lambda library, descriptor, environment: make_function(
            descriptor.lookup_module(), descriptor.qualname, "", 0, environment, (library,)
        )

    def define_pipelines(self) -> list[Any]:
        """Leave out the passes for closures and array expressions, which a step cannot have."""
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0].name() not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]


def _create_dispatcher(function: Callable[..., Any], pipeline_class: type[Compiler], **options: bool) -> Any:
    """Like `numba.njit`, but independent of NUMBA_DISABLE_JIT. Without the Numba runtime, heap allocation fails."""
    common_options = {"nopython": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
    return CPUDispatcher(function, targetoptions=common_options | options, pipeline_class=pipeline_class)


def step(function: Callable[..., Any]) -> Any:
    """Make `function` callable from compiled code. It is compiled as part of each kernel that calls it."""
    dispatcher = _create_dispatcher(function, _StepCompiler, no_cpython_wrapper=True)
    get_template = dispatcher.get_call_template
    # Numba would otherwise compile a specialization for each literal argument.
    dispatcher.get_call_template = lambda args, keywords: get_template(tuple(map(types.unliteral, args)), keywords)
    return dispatcher


@functools.cache  # one message for all the kernels of a process
def _announce_compilation() -> None:
    logging.getLogger("gainhmm").info("Compiling for this machine. This is done once, and takes some seconds.")


class Kernel:
    """A compiled function that is callable from Python and releases the GIL. Its annotations are its only signature."""

    def __init__(self, function: Callable[..., int]) -> None:
        self._function = function
        self._entry_point: Callable[..., int] | None = None
        self._interrupt_time = -math.inf
        self.cache_key = f"{function.__name__}-{cache.compute_source_digest(Path(function.__code__.co_filename))}"

    def load(self) -> Callable[..., int]:
        """Return the entry point, from the cache or by compiling.

        The entry point does not check its arguments: arrays must be C-contiguous and have the annotated dtype.
        """
        if self._entry_point is None:
            with _load_lock:
                self._entry_point = self._entry_point or self._load_from_cache() or self._compile_and_store()
        return self._entry_point

    def compile(self) -> Any:
        """Compile in this process, bypassing the cache. Return Numba's `CompileResult`."""
        annotations = typing.get_type_hints(self._function)
        del annotations["return"]
        signature = tuple(map(get_numba_type, annotations.values()))
        dispatcher = _create_dispatcher(self._function, Compiler, nogil=True)
        with global_compiler_lock:
            disable_jit, _config.DISABLE_JIT = _config.DISABLE_JIT, 0  # Numba's own overloads need the JIT
            try:
                dispatcher.compile(signature)
            finally:
                _config.DISABLE_JIT = disable_jit
        return dispatcher.overloads[signature]

    def _load_from_cache(self) -> Callable[..., int] | None:
        return next(filter(None, map(_deserialize_build, cache.read_cached_builds(self.cache_key))), None)

    def _compile_and_store(self) -> Callable[..., int]:
        is_worker_thread = threading.current_thread() is not threading.main_thread()
        if is_worker_thread and time.monotonic() - self._interrupt_time < _INTERRUPT_PROPAGATION_S:
            raise KeyboardInterrupt
        _announce_compilation()
        try:
            build = self._compile_in_subprocess()
        except KeyboardInterrupt:
            self._interrupt_time = time.monotonic()
            raise
        if entry_point := _deserialize_build(build):
            cache.write_cached_build(self.cache_key, build)
            return entry_point
        result = self.compile()
        if all(getattr(_config, name) == value for name, value in _STANDARD_SETTINGS.items()):
            cache.write_cached_build(self.cache_key, _serialize_build(result))
        return result.entry_point

    def _compile_in_subprocess(self) -> bytes:
        """Return the build, or no bytes if there is no interpreter to start or it does not see the same source."""
        if not Path(sys.executable or "").name.lower().startswith("python"):  # an embedded or frozen interpreter
            return b""
        environment = os.environ | {f"NUMBA_{name}": str(value) for name, value in _STANDARD_SETTINGS.items()}
        environment["PYTHONPATH"] = os.pathsep.join(str(entry) or "." for entry in sys.path)
        arguments = [self._function.__module__, self._function.__name__, self.cache_key, cache.get_compatible_cpus()[0]]
        command = [sys.executable, "-B", "-P", "-c", _SUBPROCESS_SCRIPT, *arguments]
        try:
            process = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
        except OSError:
            return b""
        if process.returncode == -signal.SIGINT:  # Ctrl-C, which Python itself raises only in the main thread
            raise KeyboardInterrupt
        return process.stdout


kernel = Kernel


def write_build_to_stdout(module_name: str, kernel_name: str, cache_key: str, cpu: str) -> None:
    """Compile a kernel for the parent process, unless its `cache_key` or `cpu` differs from that of this process."""
    target: Kernel = getattr(import_module(module_name), kernel_name)
    if (target.cache_key, cache.get_compatible_cpus()[0]) == (cache_key, cpu):
        sys.stdout.buffer.write(_serialize_build(target.compile()))


def has_avx512() -> bool:
    """Return whether the target has AVX-512, whose registers hold four times as many vectors as those of AVX2."""
    return "+avx512f" in cache.get_target_description()[2]


def _serialize_build(result: CompileResult) -> bytes:
    with global_compiler_lock:
        return zlib.compress(serialize.dumps(result._reduce()))


def _deserialize_build(build: bytes) -> Callable[..., int] | None:
    """Return the entry point of `build`, or None if it fails zlib's checksum."""
    with suppress(zlib.error):
        state = pickle.loads(zlib.decompress(build))
        with global_compiler_lock:
            return CompileResult._rebuild(cpu_target.target_context, *state).entry_point
    return None
