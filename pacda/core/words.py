"""Values as they are written in messages."""

from collections.abc import Iterable, Mapping


def short_number(value: float) -> str:
    return f"{value:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def describe_params(params: Mapping[str, object] | None) -> str:
    shown = {name: short_number(value) if isinstance(value, float) else value for name, value in (params or {}).items()}
    return ", ".join(f"{name} = {value}" for name, value in shown.items()) or "its defaults"


def percents(shares: Iterable[float]) -> str:
    return " : ".join(f"{share:.0%}" for share in shares)


def one_line(text: str) -> str:
    """Text without line breaks or control characters, which would break a row or act as terminal escape codes."""
    return "".join(character if character.isprintable() else " " for character in text)
