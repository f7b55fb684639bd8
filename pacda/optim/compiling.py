"""How this package has numba compile its functions, and the methods of losses and objectives.

The solver calls a loss's or an objective's method by its address, so its own code does not depend on their classes.
It is compiled once and kept on disk, a new class costs only its own method, and runs that advance together can have
different losses. With NUMBA_DISABLE_JIT=1 everything runs as Python.
"""

import atexit
import gc
import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any
from weakref import WeakValueDictionary

import numba
import numpy as np
from llvmlite import ir
from numba.core import base, cgutils, errors, typing
from numba.extending import lower_builtin, register_jitable, type_callable

from pacda.core.errors import UserError

_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("[!.]*.py"))))).hexdigest()
# Reordering sums lets them use vector instructions. NaN and infinity keep their meaning.
# Without reference counts, code compiles faster and a view of an array is free, but nothing can be allocated.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}, "_nrt": False}
VECTOR = numba.float64[::1]
_NUMBERS = float, int, bool, "float", "int", "bool"
_BOUND: WeakValueDictionary[int, "BoundMethod"] = WeakValueDictionary()
"""Each live `BoundMethod` by the address of its fields, for calls from uncompiled code."""


def versioned(function: Callable) -> Callable:
    """Renames a function, so that its cached code is stale after a change in any file of this package.

    numba watches only the function's own file, and not those whose code it inlines or calls.
    """
    function.__qualname__ += f"_{_SOURCES[:12]}"  # numba names its files after this
    return function


def ensure_cache_folder() -> None:
    """numba tries the package's folder, then the user's cache, and fails on import if it can write to neither."""
    try:
        numba.njit(cache=True)(ensure_cache_folder)  # which looks for a folder, and compiles nothing
    except RuntimeError:
        # The folder is new and private, since numba runs the code that it finds there. Workers inherit the variable.
        folder = numba.config.CACHE_DIR = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="pacda-numba-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)


def compiled(function: Callable) -> Callable:
    """For a function that Python calls. Its code is kept on disk."""
    return numba.njit(versioned(function), cache=True, no_cfunc_wrapper=True, **OPTIONS)


def allocating(function: Callable) -> Callable:
    """Like `compiled`, for a function that makes arrays."""
    return numba.njit(versioned(function), cache=True, no_cfunc_wrapper=True, **OPTIONS | {"_nrt": True})


jitable = register_jitable(no_cfunc_wrapper=True, **OPTIONS)
"""For a function that compiled code calls. From Python it is still the plain function."""
inlined = register_jitable(no_cfunc_wrapper=True, forceinline=True, **OPTIONS)
"""Like `jitable`, for part of a loop's body, since a loop that makes a call gets no vector instructions."""


@contextmanager
def without_collections() -> Iterator[None]:
    """For a call that may compile a lot. numba's many objects would make Python search all others for garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class CompiledMethod:
    """A method of `Loss` or `Objective`, which compiled code can call on an instance of any subclass.

    `wrap` is given a subclass's method `name`, and returns the function to compile, such as a loop around it. That
    function takes the instance, and then the arguments of `signature`. To run it, from compiled code or from Python,
    use `call(*bound.handle, arguments)` with a `BoundMethod`.
    """

    def __init__(self, name: str, wrap: Callable[[Callable], Callable], signature: typing.Signature) -> None:
        self.name, self.wrap, self.signature = name, wrap, signature

        def call(code: int, instance: int, arguments: tuple) -> Any:
            return _BOUND[instance].in_python(*arguments)

        def generate(context: base.BaseContext, builder: ir.IRBuilder, _: object, values: tuple) -> ir.Value:
            code, instance, packed = values
            # A record is passed as its address.
            arguments = [builder.inttoptr(instance, cgutils.voidptr_t), *cgutils.unpack_tuple(builder, packed)]
            kind = ir.FunctionType(context.get_value_type(signature.return_type), [each.type for each in arguments])
            return builder.call(builder.inttoptr(code, kind.as_pointer()), arguments)

        with_handle = signature.return_type(numba.intp, numba.intp, numba.types.Tuple(signature.args))
        type_callable(call)(lambda _: lambda code, instance, arguments: with_handle)
        lower_builtin(call, *with_handle.args)(generate)
        self.call = call


class BoundMethod:
    """A `CompiledMethod` of one instance.

    Its `handle` has the addresses of the machine code and of the instance's fields, and is valid while this lives.
    """

    def __init__(self, method: CompiledMethod, instance: object) -> None:
        # A built-in method reads no field of a subclass, so all of them share its code.
        kind = _owner(type(instance), method.name) if is_built_in(instance, method.name) else type(instance)
        self._function, names, self._code = _compile(method, kind)
        self._instance, self._fields = instance, np.array([getattr(instance, name) for name in names], float)
        self.handle = self._code.address if self._code else 0, self._fields.ctypes.data
        _BOUND[self.handle[1]] = self

    def in_python(self, *arguments: Any) -> Any:
        return self._function(self._instance, *arguments)


def _owner(kind: type, name: str) -> type:
    return next(parent for parent in kind.__mro__ if name in vars(parent))


def is_built_in(instance: object, name: str) -> bool:
    """Whether the instance has this method from one of pacda's own classes."""
    return _owner(type(instance), name).__module__.startswith("pacda.optim.")


@cache
def _compile(method: CompiledMethod, kind: type) -> tuple[Callable, list[str], Any]:
    """The wrapped method, the fields that it can read, and its machine code."""
    body, is_ours = getattr(kind, method.name), kind.__module__.startswith("pacda.optim.")
    if not is_ours:  # numba would give the same function the code that it had before
        body = FunctionType(body.__code__, body.__globals__, body.__name__, body.__defaults__, body.__closure__)
    function = method.wrap(inlined(body))
    names = [field.name for field in fields(kind) if field.type in _NUMBERS]
    if numba.config.DISABLE_JIT:
        return function, names, None
    function.__qualname__ = f"{kind.__name__}.{function.__name__}"
    record = numba.from_dtype(np.dtype([(name, float) for name in names], align=True))
    signature = method.signature.return_type(record, *method.signature.args)
    try:
        # Code from elsewhere is not kept on disk, since nothing would notice that it had changed.
        return function, names, numba.cfunc(signature, cache=is_ours, **OPTIONS)(versioned(function))
    except KeyError as error:
        cause = f"it uses self.{error.args[0]}, which is no field of a @dataclass with the type float, int or bool"
    except (errors.NumbaError, errors.UnsupportedBytecodeError) as error:
        innermost = re.sub(r"\x1b\[\d+m", "", str(error)).rpartition("(step: nopython frontend)")[2]
        cause = innermost.strip().partition("\n")[0].rstrip(".:")
    place = f"{body.__code__.co_filename}, line {body.__code__.co_firstlineno}"
    raise UserError(f"numba cannot compile {kind.__name__}.{method.name} ({place}): {cause}. See docs/losses.md.")


forget_compiled = _compile.cache_clear


@contextmanager
def reraising() -> Iterator[None]:
    """Raise the first error of a method that was called by its address. numba would print it, and return zeros."""
    first: list[BaseException] = []
    usual = sys.unraisablehook

    def note(report: Any) -> None:
        if not (isinstance(report.object, str) and "numba" in report.object):
            usual(report)
        elif not first:
            first.append(report.exc_value)

    sys.unraisablehook = note
    try:
        yield
    finally:
        sys.unraisablehook = usual
    if first:
        raise UserError(f"a loss or an objective raised {first[0]!r}; NUMBA_DISABLE_JIT=1 shows where") from first[0]
