"""Prints docs/api.md, from the docstrings of everything in `pacda.__all__` and `pacda.bounds.__all__`."""

import inspect
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import pacda

_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_LISTED = {"Parameters", "Attributes", "Returns", "Raises"}


def markdown(docstring: str) -> str:
    """From numpydoc, whose sections are lists of a name, a type and an indented description."""
    summary, *sections = _SECTION.split(docstring)
    blocks = [summary.strip()]
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        if title in _LISTED:
            text = "\n".join(map(_entry, re.split(r"\n+(?=\S)", text.strip())))
        elif ">>>" in text:
            text = f"```pycon\n{text.strip()}\n```"
        blocks += [f"**{title}**", text.strip()]
    return "\n\n".join(blocks)


def _entry(text: str) -> str:
    heading, _, description = text.partition("\n")
    name, _, kind = heading.partition(" : ")
    return f"- `{name}`{kind and f' ({kind})'}{description and ': ' + ' '.join(description.split())}"


def signature(name: str, value: Any) -> str:
    """Without annotations, most of which are `Any` for an array."""
    given = inspect.signature(value).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name not in ("self", "cls")]
    return name + re.sub(r"<function (\S+) at 0x\w+>", r"\1", str(inspect.Signature(bare)))


def lineage(cls: type) -> list[type]:
    """The class and its ancestors in pacda. scikit-learn documents its own."""
    return [base for base in cls.__mro__ if base.__module__.startswith("pacda.")]


def members(cls: type) -> Iterator[str]:
    """The public methods and properties that a class adds."""
    for name, value in vars(cls).items():
        function = value.fget if isinstance(value, property) else getattr(value, "__func__", value)
        if not name.startswith("_") and inspect.isfunction(function) and function.__module__.startswith("pacda."):
            if isinstance(value, property) and not function.__doc__:
                continue  # it is among the class's attributes
            yield f"#### `{name if isinstance(value, property) else signature(name, function)}`"
            yield markdown(inspect.cleandoc(function.__doc__ or ""))


def describe(name: str, value: Any, callable_as_is: bool = True) -> Iterator[str]:
    yield f"### {name}"
    is_error = inspect.isclass(value) and issubclass(value, Exception)  # which has no signature
    if callable_as_is and callable(value) and not is_error:
        yield f"```python\n{signature(name, value)}\n```"
    yield markdown(inspect.cleandoc(value.__doc__ or ""))
    if inspect.isclass(value):
        if bases := lineage(value)[1:]:
            yield f"Inherits from {', '.join(link(base.__name__) for base in bases)}."
        yield from members(value)


def link(name: str) -> str:
    return f"[{name}](#{name.lower()})"


def chapter(module: ModuleType) -> Iterator[str]:
    public = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    public = {name: value for name, value in public.items() if not inspect.ismodule(value)}
    yield from (f"## {module.__name__}", " · ".join(map(link, public)))
    for name, value in public.items():
        yield from describe(name, value)
    inherited = (base for value in public.values() if inspect.isclass(value) for base in lineage(value))
    for base in dict.fromkeys(base for base in inherited if base not in public.values()):
        yield from describe(base.__name__, base, callable_as_is=False)


if __name__ == "__main__":
    blocks = ["# API reference", "`make api` writes this page from the docstrings.", *chapter(pacda)]
    print("\n\n".join(filter(None, [*blocks, *chapter(pacda.bounds)])))
