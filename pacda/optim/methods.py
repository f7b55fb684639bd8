"""Compiled methods of losses and objectives, which the solver calls by their address.

The solver's own code therefore does not depend on their classes. It is compiled once and kept on disk, a new
class costs only its own method, and the cells of a batch can have different losses.
"""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cache
from types import FunctionType
from typing import Any
from weakref import WeakValueDictionary

import numba
import numpy as np
from llvmlite import ir
from numba.core import base, cgutils, errors, typing
from numba.extending import lower_builtin, type_callable

from pacda.core.errors import UserError
from pacda.optim.caching import versioned
from pacda.optim.compiling import OPTIONS, inlined

VECTOR = numba.float64[::1]
_NUMBERS = float, int, bool, "float", "int", "bool"
_BOUND: WeakValueDictionary[int, "Bound"] = WeakValueDictionary()


class Method:
    """The method `name` of any dataclass, inside the function that `wrap` makes of it.

    That function takes the instance, and then the arguments of `signature`.
    `call(*bound.handle, arguments)` calls it, from compiled code or from Python.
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


class Bound:
    """A method of one instance. Its `handle` is valid for as long as this object lives."""

    def __init__(self, method: Method, instance: object) -> None:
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
    return _owner(type(instance), name).__module__.startswith("pacda.optim.")


@cache
def _compile(method: Method, kind: type) -> tuple[Callable, list[str], Any]:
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
def raising() -> Iterator[None]:
    """Code that is called by its address cannot raise. It reports the exception as ignored, and returns zeros."""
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
