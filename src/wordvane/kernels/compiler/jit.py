"""Decorators that compile kernels with Numba, and the on-disk cache of their machine code."""

import hashlib
import logging
import os
import platform
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import caching, cgutils, codegen, compiler, event, registry
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic, overload

from wordvane.runtime.resources import get_cache_directory

logger = logging.getLogger(__name__)

type _Function = Callable[..., Any]
type _ArgumentTypes = tuple[types.Type, ...]

# Numba's internal APIs are used only to shorten compilation and start-up. Untested versions of
# Numba use its public API instead, which WORDVANE_PLAIN_NUMBA=1 selects for any version.
_USES_PLAIN_NUMBA = (
    numba.version_info.short >= (0, 69) or os.environ.get("WORDVANE_PLAIN_NUMBA") == "1"
)

# Kernels never allocate, so Numba's runtime (NRT) and its reference counting are disabled.
_JIT_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def get_cpu_features() -> str:
    """Return the CPU features that Numba compiles for, in LLVM's format: "+avx2,-avx512f"."""
    override = numba.config.CPU_FEATURES
    return str(codegen.get_host_cpu_features() if override is None else override)


def describe_instruction_set() -> str:
    """Return the CPU architecture and its widest SIMD extension, such as "x86_64 avx2"."""
    features = get_cpu_features().split(",")
    extension = next((name for name in ("avx512f", "avx2", "neon") if f"+{name}" in features), "")
    return f"{platform.machine()} {extension}".strip()


class _LinkOnlyLibrary(codegen.JITCodeLibrary):
    """A code library that is optimized and assembled only after it is linked into its caller.

    By default Numba repeats both steps at each level of calls, which doubles the compile time.
    """

    def _optimize_functions(self, module: ir.Module) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def compile_kernel[F: _Function](function: F) -> F:
    """Compile a function that only other kernels call."""
    return cast(F, _compile_callee(lambda _: function, function.__name__, inline=False))


def compile_inline[F: _Function](function: F) -> F:
    """Compile a function that only other kernels call, and inline it at every call site."""
    return cast(F, _compile_callee(lambda _: function, function.__name__, inline=True))


def dispatch_on_last_argument(implementations: Mapping[type, _Function]) -> _Function:
    """Return a kernel that selects its implementation by the NamedTuple class of its last argument.

    The selection happens at compile time, so unused implementations are never compiled.
    """
    name = next(iter(implementations.values())).__name__
    return _compile_callee(
        lambda argument_types: implementations[argument_types[-1].instance_class],
        name,
        inline=False,
    )


def _compile_callee(
    select_function: Callable[[_ArgumentTypes], _Function], name: str, inline: bool
) -> _Function:
    """Return an intrinsic that calls `select_function(argument_types)`, compiled on first use."""
    jit_options = _JIT_OPTIONS | {"forceinline": inline}
    if _USES_PLAIN_NUMBA:
        return _register_overload(select_function, jit_options)

    @cache
    def compile_specialization(argument_types: _ArgumentTypes) -> compiler.CompileResult:
        function = select_function(argument_types)
        target = registry.cpu_target
        flags = compiler.Flags()
        target.options.parse_as_flags(flags, jit_options)
        flags.no_compile = flags.no_cpython_wrapper = True
        library = _LinkOnlyLibrary(target.target_context.codegen(), function.__name__)
        contexts = (target.typing_context, target.target_context)
        return compiler.compile_extra(*contexts, function, argument_types, None, flags, {}, library)

    def resolve_signature(_: object, *argument_types: types.Type) -> tuple[Signature, _Function]:
        callee = compile_specialization(tuple(map(types.unliteral, argument_types)))
        signature = callee.signature

        def emit_call(
            context: BaseContext, builder: ir.IRBuilder, _: Signature, star_args: list[ir.Value]
        ) -> ir.Value:
            context.add_linking_libs([callee.library])
            arguments = cgutils.unpack_tuple(builder, star_args[0], len(argument_types))
            return context.call_internal(builder, callee.fndesc, signature, arguments)

        return signature.return_type(types.StarArgTuple.from_types(signature.args)), emit_call

    resolve_signature.__name__ = name
    return intrinsic(resolve_signature)


def _register_overload(
    select_function: Callable[[_ArgumentTypes], _Function], jit_options: Mapping[str, object]
) -> _Function:
    """Return a stub that Numba kernels can call, using only Numba's public `overload` API.

    The stub compiles to the function that `select_function` returns for the argument types.
    """

    def reject_python_call(*arguments: object) -> None:
        raise TypeError("This function can only be called from a compiled kernel.")

    register = overload(reject_python_call, jit_options=jit_options, strict=False)
    register(lambda *argument_types: select_function(argument_types))
    return reject_python_call


class _KernelCache(caching.FunctionCache):
    """A cache that loads machine code without importing Numba's whole compiler and SciPy.

    It ignores errors in reading and writing its files, because a kernel can always be recompiled.
    """

    def load_overload(
        self, signature: Signature, context: BaseContext
    ) -> compiler.CompileResult | None:
        try:
            return self._load_overload(signature, context)
        except Exception:  # A corrupt pickle can raise any exception.
            with suppress(OSError):
                self.flush()  # Reset the index file. If it is corrupt, saving would fail too.
            return None

    def save_overload(self, signature: Signature, compile_result: compiler.CompileResult) -> None:
        with suppress(Exception):
            super().save_overload(signature, compile_result)


def compile_entry_point[F: _Function](function: F) -> F:
    """Compile a kernel that Python calls, and cache it on disk together with its callees."""
    cache_directory = _get_kernel_cache_directory()
    # Numba reads CACHE_DIR when it creates a cache. It is restored for the user's own functions.
    previous_directory = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = cache_directory
    try:
        if _USES_PLAIN_NUMBA:
            return numba.njit(cache=bool(cache_directory), **_JIT_OPTIONS)(function)
        dispatcher = numba.njit(**_JIT_OPTIONS)(function)
        if cache_directory:
            dispatcher._cache = _KernelCache(function)
        return dispatcher
    finally:
        numba.config.CACHE_DIR = previous_directory


@cache
def _get_kernel_cache_directory() -> str:
    """Create and return the cache directory, or return "" if it is not writable.

    Its name is a hash of the compiler settings and of all kernel sources, because Numba's own
    cache key covers neither compile flags nor callees in other files.
    """
    settings = (
        numba.__version__,
        numba.config.CPU_NAME,
        get_cpu_features(),
        numba.config.BOUNDSCHECK,
        _USES_PLAIN_NUMBA,
    )
    digest = hashlib.sha256(repr(settings).encode())
    for source_path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source_path.read_bytes())
    directory = get_cache_directory() / "kernels" / digest.hexdigest()[:16]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        return ""
    return str(directory)


class _CompileListener(event.Listener):
    """Logs one notice when kernel compilation starts, to explain the delay of a first run."""

    has_warned = False

    def on_start(self, compile_event: event.Event) -> None:
        module_name = compile_event.data["dispatcher"].py_func.__module__ or ""
        if self.has_warned or not module_name.startswith("wordvane.kernels"):
            return
        self.has_warned = True
        if _get_kernel_cache_directory():
            detail = "This takes about ten seconds, once for each kind of training."
        else:
            detail = "To cache the result, set WORDVANE_CACHE to a writable directory."
        logger.warning("Compiling the kernels for this CPU. %s", detail)

    def on_end(self, compile_event: event.Event) -> None:
        pass


event.register("numba:compile", _CompileListener())
