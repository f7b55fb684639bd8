"""How a class says what a model file holds of it."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Stored(NamedTuple):
    name: str
    attributes: dict[str, str]
    """The attribute behind each of the file's keys."""


STORED: dict[type, Stored] = {}
"""The only classes that a model file can name."""


def stored(name: str, keys: str = "", **renamed: str) -> Callable[[type[T]], type[T]]:
    """Lets a model file hold this class under `name`, with the attributes `keys` and those that its bases store.

    The name and the keys are the format. To rename an attribute, keep its key: `stored(..., key="new_attribute")`.
    An estimator's parameters are stored too, since they are public and so never change.
    """

    def register(cls: type[T]) -> type[T]:
        inherited = {key: own for base in cls.__mro__ if base in STORED for key, own in STORED[base].attributes.items()}
        STORED[cls] = Stored(name, inherited | {key: key for key in keys.split()} | renamed)
        return cls

    return register
