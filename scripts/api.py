"""Prints docs/api.md: the docstrings of the names that users call, in the order in which they need them."""

import inspect
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import pacda
from pacda.estimators.base import PACBayesClassifier
from pacda.estimators.registry import LEARNERS

CHAPTERS = {
    "Your own data": "fit wrap update Model save load",
    "Evidence": "score check Check audit Audit certify",
    "Learners": " ".join(LEARNERS),
    "Tuning": "ReverseSearchCV BoundSearch",
    "Parts of a method": "DomainFeatures SelfTraining estimate_shares estimate_beta source_weights AdaptationWarning",
    "Experiments": "load_task load_results",
}
"""Every name in `pacda.__all__`."""
WITH_FIT = "AutoAdapt", "ReverseSearchCV", "PACBayesClassifier"
"""The classes whose `fit` takes more than the others'."""
_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_LISTED = {"Parameters", "Attributes", "Returns", "Raises"}


def markdown(docstring: str) -> str:
    """From numpydoc, whose sections are lists of a name, a type and an indented description."""
    summary, *sections = _SECTION.split(inspect.cleandoc(docstring))
    blocks = [summary.strip()]
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        if ">>>" in text:
            blocks.append(f"```pycon\n{text.strip()}\n```")
        elif title in _LISTED:
            blocks += [f"**{title}**", "\n".join(map(_entry, re.split(r"\n+(?=\S)", text.strip())))]
        else:
            blocks.append(text.strip())
    return "\n\n".join(blocks)


def _entry(text: str) -> str:
    heading, _, description = text.partition("\n")
    name, _, kind = heading.partition(" : ")
    return f"- `{name}`{kind and f' ({kind})'}{description and ': ' + ' '.join(description.split())}"


def signature(name: str, value: Any) -> str:
    given = inspect.signature(value).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return name + re.sub(r"<function (\S+) at 0x\w+>", r"\1", str(inspect.Signature(bare)))


def describe(name: str, value: Any) -> Iterator[str]:
    """A class's parameters are in its docstring, so only a function gets its signature."""
    yield f"### {name}"
    if inspect.isfunction(value):
        yield f"```python\n{signature(name, value)}\n```"
    yield markdown(value.__doc__)
    if name in WITH_FIT:
        yield from (f"```python\n{signature('fit', value.fit)}\n```", markdown(value.fit.__doc__))


def formulas() -> Iterator[str]:
    """A line for each, under the first line of its module's docstring."""
    public = [(name, getattr(pacda.bounds, name)) for name in pacda.bounds.__all__]
    public = sorted(((value.__module__, name, value) for name, value in public if callable(value)), key=lambda e: e[:2])
    for _, entries in groupby(public, lambda entry: entry[0]):
        entries = [entry[1:] for entry in entries]
        yield _first_paragraph(inspect.getmodule(entries[0][1]))
        yield "\n".join(f"- `{signature(name, value)}`: {_first_paragraph(value)}" for name, value in entries)


def _first_paragraph(value: Any) -> str:
    return " ".join(value.__doc__.partition("\n\n")[0].split())


def page() -> Iterator[str]:
    yield "# API"
    yield "`make api` writes this page from the docstrings. The tests run its examples, after `import pacda, pandas`."
    contents = (
        f"| {title} | {', '.join(f'[{name}](#{name.lower()})' for name in names.split())} |"
        for title, names in CHAPTERS.items()
    )
    yield "\n".join(["| Topic | Names |", "|---|---|", *contents, "| Formulas | [pacda.bounds](#pacdabounds) |"])
    for title, names in CHAPTERS.items():
        yield f"## {title}"
        for name in names.split():
            yield from describe(name, getattr(pacda, name))
        if title == "Learners":
            yield from describe("PACBayesClassifier", PACBayesClassifier)
    yield "## pacda.bounds"
    yield "[Bounds](bounds.md) has the conditions under which each holds, and `help()` its full docstring."
    yield from formulas()


if __name__ == "__main__":
    print("\n\n".join(page()))
