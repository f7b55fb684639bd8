"""Compiled methods of losses and objectives, which the solver calls by their address.

The solver's own code therefore does not depend on their classes. It is compiled once and kept on disk, a new
class costs only its own method, and the cells of a batch can have different losses.
"""

from collections.abc import Callable
from dataclasses import fields
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import numba
import numpy as np
from llvmlite import ir
from numba.core import base, cgutils, typing
from numba.extending import lower_builtin, type_callable

from pacda.optim.caching import versioned
from pacda.optim.compiling import OPTIONS, inlined

VECTOR = numba.float64[::1]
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
        self._function, names, code = _compile(method, _owner(type(instance), method.name))
        self._instance, self._fields = instance, np.array([getattr(instance, name) for name in names], float)
        self.handle = code.address if code else 0, self._fields.ctypes.data
        _BOUND[self.handle[1]] = self

    def in_python(self, *arguments: Any) -> Any:
        return self._function(self._instance, *arguments)


def _owner(kind: type, name: str) -> type:
    return next(parent for parent in kind.__mro__ if name in vars(parent))


@cache
def _compile(method: Method, kind: type) -> tuple[Callable, list[str], Any]:
    """The wrapped method, the fields that it can read, and its machine code."""
    function = method.wrap(inlined(getattr(kind, method.name)))
    names = [field.name for field in fields(kind) if field.type in (float, "float")]
    if numba.config.DISABLE_JIT:
        return function, names, None
    function.__qualname__ = f"{kind.__name__}.{function.__name__}"
    record = numba.from_dtype(np.dtype([(name, float) for name in names], align=True))
    signature = method.signature.return_type(record, *method.signature.args)
    # Code from elsewhere is not kept on disk, since nothing would notice that it had changed.
    is_ours = kind.__module__.startswith("pacda.optim.")
    return function, names, numba.cfunc(signature, cache=is_ours, **OPTIONS)(versioned(function))
