"""A YAML config as written: its values, the line of each, and overrides from the command line."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from pacda.core.errors import UserError, unknown
from pacda.core.settings import Location, SettingError, as_list
from pacda.experiment.algorithms import Entry
from pacda.experiment.yaml_loader import load_yaml, read_config_text
from pacda.io.limits import MAX_DEPTH


class Document:
    def __init__(self, path: Path, overrides: Sequence[str] = ()) -> None:
        self.path = path
        self._root, self.values = load_yaml(read_config_text(path), str(path), numbered=True)
        if not isinstance(self.values, dict):
            raise UserError(f"{path}: a config needs the keys `task` and `algorithms`")
        self._overridden: dict[Location, str] = {}
        for override in overrides:
            self._apply(override)

    def explain(self, error: SettingError) -> UserError:
        """The error, with its place in the file or on the command line."""
        message = f"{'.'.join(map(str, error.location))}: {error}" if error.location else str(error)
        for location, override in reversed(self._overridden.items()):
            if error.location[: len(location)] == location:
                return UserError(f"--set {override}: {message}")
        return UserError(f"{self.path}, line {self._line(error.location)}: {message}")

    def _line(self, location: Location) -> int:
        """The line of the deepest part of `location` that is in the file."""
        node, line = self._root, self._root.start_mark.line
        for part in location:
            if isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
                node = node.value[part]
                line = node.start_mark.line
            elif isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if str(key.value).lower() == str(part).lower():
                        node, line = value, key.start_mark.line
                        break
        return line + 1

    def _apply(self, override: str) -> None:
        key, value = parse_setting(override)
        parts = key.split(".")
        if parts[0].lower() in _ALGORITHM_KEYS:
            # Both spellings are one setting, so the override's replaces the file's.
            self.values = {
                parts[0] if str(name).lower() in _ALGORITHM_KEYS else name: given for name, given in self.values.items()
            }
            if len(parts) > 1 and isinstance(entries := self.values.get(parts[0]), str | dict):
                self.values[parts[0]] = entries if parts[1].lower() in Entry.model_fields else as_list(entries)
        self.values, location = _replaced(self.values, parts, value, f"--set {override}")
        self._overridden[location] = override


_ALGORITHM_KEYS = ("algorithm", "algorithms")


def parse_setting(setting: str) -> tuple[str, object]:
    """The key and the YAML value of a `--set KEY=VALUE`."""
    key, equals, text = setting.partition("=")
    origin = f"--set {setting:.200}"
    if not equals or not all(key.strip().split(".")):
        raise UserError(f"{origin}: expected KEY=VALUE")
    if key.count(".") >= MAX_DEPTH:
        raise UserError(f"{origin}: the key is nested deeper than the limit of {MAX_DEPTH}")
    return key.strip(), load_yaml(text, origin, numbered=False)[1]


def _replaced(node: object, parts: list[str], value: object, origin: str) -> tuple[object, Location]:
    """A copy of `node` with `value` at `parts`, and its location.

    YAML aliases may share the original, so it is not changed.
    """
    if not parts:
        return value, ()
    if isinstance(node, list):
        position = _position(node, parts[0], origin)
        child, location = _replaced(node[position], parts[1:], value, origin)
        return [*node[:position], child, *node[position + 1 :]], (position, *location)
    if not isinstance(node, dict):
        node = {"name": node} if isinstance(node, str) else {}
    alike = (key for key in node if str(key).lower() == parts[0].lower())
    key = parts[0] if parts[0] in node else next(alike, parts[0])
    child, location = _replaced(node.get(key), parts[1:], value, origin)
    return {**node, key: child}, (parts[0], *location)


def _position(entries: list[object], part: str, origin: str) -> int:
    """An entry of a list is picked by its position from 0, or by its label or name."""
    if part.isdecimal() and float(part) < len(entries):
        return int(float(part))
    names = [str(entry.get("label", entry.get("name")) if isinstance(entry, dict) else entry) for entry in entries]
    for position, name in enumerate(names):
        if name.lower() == part.lower():
            return position
    raise UserError(f"{origin}: {unknown('entry', part, names)}")
