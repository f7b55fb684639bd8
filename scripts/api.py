"""Prints docs/api.md: each public name's signature and first paragraph, in the order in which users need them."""

import inspect
import re
from collections.abc import Container, Iterator
from itertools import groupby
from typing import Any

import pacda
from pacda.estimators.base import PACBayesClassifier
from pacda.estimators.registry import LEARNERS
from pacda.evidence.certificate import Certificate
from pacda.evidence.score import Score

CHAPTERS = {
    "Your own data": "fit wrap update Model save load",
    "Evidence": "score Score check Check audit Audit certify Certificate",
    "Learners": " ".join([*LEARNERS, "PACBayesClassifier"]),
    "Tuning": "ReverseSearchCV BoundSearch",
    "Parts of a method": "DomainFeatures SelfTraining estimate_shares estimate_beta source_weights AdaptationWarning",
    "Experiments": "load_task load_results",
}
"""Every name in `pacda.__all__`, and those of `UNEXPORTED`."""
UNEXPORTED = {each.__name__: each for each in (Score, Certificate, PACBayesClassifier)}
INTRODUCTIONS = {
    "Your own data": "The keywords mean what the [commands' options](files.md) of the same names do, and `params` is "
    "`--set`. A file may be given as a path or a DataFrame.",
    "Evidence": "[Check](check.md), [Audit](audit.md) and [Bounds](bounds.md) explain the options and the figures.",
    "Learners": "[AutoAdapt](autoadapt.md), [Learners](learners.md) and [DASVM and CODA](baselines.md) have the "
    "methods. PBGD3, PBDA and DALC also take the parameters of [their base class](#pacbayesclassifier).",
    "Tuning": "[Selection](learners.md#selection) and [Bounds](bounds.md) have the methods.",
}
RESULTS = "Model", "Score", "Check", "Audit", "Certificate", "AdaptationWarning"
"""The classes that users get and do not construct."""
SECTIONS = {
    "Parameters": "certify AutoAdapt PBGD3 DALC SpectralDALC PACBayesClassifier BoundSearch",
    "Attributes": "Model Check Audit AutoAdapt PACBayesClassifier ReverseSearchCV BoundSearch",
    "Returns": "load_results",
}
"""The docstrings' sections that say what no other page does."""
WHOLE_SUMMARY = "wrap", "audit", "estimate_shares", "load_task"
"""The functions whose first paragraph does not say enough to use them."""
WITH_FIT = "AutoAdapt", "ReverseSearchCV", "PACBayesClassifier"
"""The classes whose `fit` takes more than the others'."""
_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)


def entries(title: str, section: str) -> Iterator[str]:
    """From numpydoc's names, types and indented descriptions. Of the types, only a set of choices is kept."""
    for text in re.split(r"\n+(?=\S)", section.strip()):
        heading, _, description = text.partition("\n")
        name, _, kind = heading.partition(" : ")
        choices = "".join(f" ({each})" for each in re.findall(r"\{(.*?)\}", kind))
        if choices or description or title != "Parameters":  # the signature has the bare parameters
            yield f"- `{name}`{choices}{description and ': ' + ' '.join(description.split())}"


def signature(name: str, value: Any, without: Container[str] = ()) -> str:
    given = inspect.signature(value).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self" and each.name not in without]
    return name + re.sub(r"<function (\S+) at 0x\w+>", r"\1", str(inspect.Signature(bare)))


def first_paragraph(value: Any) -> str:
    """On one line, with any list that it introduces."""
    text = re.split(r"(?<!:)\n\n", inspect.cleandoc(value.__doc__))[0]
    return " ".join(text.replace("\n- ", " ").split())


def describe(name: str) -> Iterator[str]:
    value = UNEXPORTED.get(name) or getattr(pacda, name)
    summary, *parts = _SECTION.split(inspect.cleandoc(value.__doc__))
    yield f"### {name}"
    if name not in RESULTS:
        is_subclass = PACBayesClassifier in getattr(value, "__bases__", ())
        lines = [signature(name, value, inspect.signature(PACBayesClassifier).parameters if is_subclass else ())]
        lines += [signature(".fit", value.fit)] if name in WITH_FIT else []
        yield "\n".join(["```python", *lines, "```"])
    # A paragraph may end in an indented formula.
    yield summary.strip() if name in WHOLE_SUMMARY else re.split(r"\n\n(?=\S)", summary.strip())[0]
    if name in RESULTS and name in UNEXPORTED:
        yield f"**Fields**: {', '.join(f'`{field}`' for field in inspect.signature(value).parameters)}"
    for title, text in zip(parts[::2], parts[1::2], strict=True):
        if name in SECTIONS.get(title, "").split():
            yield from (f"**{title}**", "\n".join(entries(title, text)))


def formulas() -> Iterator[str]:
    """A line for each, under the first paragraph of its module's docstring."""
    public = sorted((getattr(pacda.bounds, name).__module__, name) for name in pacda.bounds.__all__)
    for _, group in groupby(public, lambda entry: entry[0]):
        values = {name: getattr(pacda.bounds, name) for _, name in group}
        yield first_paragraph(inspect.getmodule(next(iter(values.values()))))
        yield "\n".join(f"- `{signature(name, value)}`: {first_paragraph(value)}" for name, value in values.items())


def page() -> Iterator[str]:
    yield "# API"
    yield "These are the public names of `pacda`. `help(pacda.fit)` and the like have every parameter, and an example."
    yield "<!-- `make api` writes this page from the docstrings. -->"
    for title, names in CHAPTERS.items():
        yield f"## {title}"
        if title in INTRODUCTIONS:
            yield INTRODUCTIONS[title]
        for name in names.split():
            yield from describe(name)
    yield "## pacda.bounds"
    yield "[Bounds](bounds.md) has the conditions under which each holds. Labels and votes are ±1."
    yield from formulas()


if __name__ == "__main__":
    print("\n\n".join(page()))
