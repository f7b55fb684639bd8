"""A YAML config as written: its values, the line of each, and overrides from the command line.

The loader makes fewer implicit conversions than YAML's own, and limits nesting and the expansion of aliases.
"""

import re
from collections.abc import Container, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from pacda.core.errors import UserError, unknown
from pacda.core.settings import TRUTH, Location, SettingError, YesOrNo, as_list
from pacda.io.files import MAX_DEPTH, opened, peek, text_lines

_ALGORITHM_KEYS = ("algorithm", "algorithms")
_MERGE = "tag:yaml.org,2002:merge"
_YES_OR_NO = "!word"
_MOST_BYTES = 2**20
_MOST_EXPANDED = 2**21
_MOST_DIGITS = 100
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH}"


class ConfigDocument:
    """A config's values, and where each was given.

    `entry_keys` are an algorithm's keys. They tell `algorithm.folds` from `algorithms.DALC.folds` in an override.
    """

    def __init__(self, path: Path, overrides: Sequence[str], entry_keys: Container[str]) -> None:
        self.path, self._entry_keys = path, entry_keys
        self._root, self.values = _load_yaml(_read_text(path), str(path), numbered=True)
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
                self.values[parts[0]] = entries if parts[1].lower() in self._entry_keys else as_list(entries)
        self.values, location = _replaced(self.values, parts, value, f"--set {override}")
        self._overridden[location] = override


def parse_setting(setting: str) -> tuple[str, object]:
    """The key and the YAML value of a `--set KEY=VALUE`."""
    key, equals, text = setting.partition("=")
    origin = f"--set {setting:.200}"
    if not equals or not all(key.strip().split(".")):
        raise UserError(f"{origin}: expected KEY=VALUE")
    if key.count(".") >= MAX_DEPTH:
        raise UserError(f"{origin}: the key is {_TOO_DEEP}")
    return key.strip(), _load_yaml(text, origin, numbered=False)[1]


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


def _read_text(path: Path) -> str:
    with opened(path) as (stream, _):
        if len(peek(stream, _MOST_BYTES + 1)) > _MOST_BYTES:
            raise UserError(f"{path}: this is larger than the limit of {_MOST_BYTES // 2**20} MiB for a config")
        return "\n".join(text_lines(stream, str(path)))


def _load_yaml(text: str, origin: str, numbered: bool) -> tuple[Any, Any]:
    """The root node, which knows the line of each value, and the values."""
    try:
        loader = _ConfigLoader(text)
        root = loader.get_single_node()
        return root, root and loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if numbered and error.problem_mark else ""
        hint = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        raise UserError(f"{origin}{line}: {error.problem}{hint}") from None
    except RecursionError:
        raise UserError(f"{origin}: this is {_TOO_DEEP}") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise UserError(f"{origin}: {str(error).splitlines()[0]}") from None


def _error_at(problem: str, place: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)


class _ConfigLoader(yaml.SafeLoader):
    """Reads 1e6 as a number, a date or 1:30 as text and `no` as a `YesOrNo`, and refuses a key that is given twice."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        # Of each node, with its aliases written out.
        self._characters: dict[yaml.Node, int] = {}
        self._depths: dict[yaml.Node, int] = {}

    def resolve(self, kind: type[yaml.Node], value: str, implicit: tuple[bool, bool]) -> str:
        tag = super().resolve(kind, value, implicit)
        if tag.endswith(":bool") and value.lower() in TRUTH:
            return _YES_OR_NO
        # YAML would read 1:30 in base 60, as 90. One too long to be meant as text is refused as a number.
        is_text = kind is yaml.ScalarNode and ":" in value and len(value) <= _MOST_DIGITS
        return self.DEFAULT_SCALAR_TAG if is_text else tag

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event, node = self.peek_event(), super().compose_node(parent, index)
        assert node is not None
        if isinstance(event, yaml.AliasEvent):
            if node not in self._depths:
                raise _error_at(f"the alias *{event.anchor} is inside the value that it stands for", event)
            return node
        text, inner = (node.value, []) if isinstance(node, yaml.ScalarNode) else ("", node.value)
        children = list(chain(*inner)) if isinstance(node, yaml.MappingNode) else inner
        self._characters[node] = 1 + len(text) + sum(self._characters[child] for child in children)
        self._depths[node] = 1 + max((self._depths[child] for child in children), default=0)
        if self._depths[node] > MAX_DEPTH:
            raise _error_at(f"this is {_TOO_DEEP}", event)
        if self._characters[node] > _MOST_EXPANDED:
            raise _error_at(f"aliases expand this to more than the limit of {_MOST_EXPANDED:,} characters", event)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: dict[str, int] = {}
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
                if key.value in seen:
                    raise _error_at(f"{key.value!r} is given twice, first on line {seen[key.value]}", key)
                seen[key.value] = key.start_mark.line + 1
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> object:
        try:
            return super().construct_object(node, deep)
        except (LookupError, TypeError, ValueError, OverflowError):  # PyYAML trusts a tag such as !!bool
            raise _error_at(f"this is not a valid {node.tag.rpartition(':')[2]}", node) from None

    def construct_text(self, node: yaml.ScalarNode) -> str:
        if re.search("[\0\ud800-\udfff]", text := self.construct_yaml_str(node)):
            raise _error_at(f"{text!r:.60} has a character that no file or name can hold", node)
        return text

    def construct_yes_or_no(self, node: yaml.ScalarNode) -> YesOrNo:
        if node.value.lower() not in TRUTH:
            raise ValueError
        return YesOrNo(node.value)

    def construct_decimal(self, node: yaml.ScalarNode) -> int:
        # YAML would read 010 as 8, and [1,000] as two values.
        if re.fullmatch(r"[-+]?0\d+", node.value):
            raise _error_at(f"write {node.value} without its leading zero (in a list, a comma separates values)", node)
        if len(node.value) > _MOST_DIGITS:
            raise _error_at(f"this number is longer than the limit of {_MOST_DIGITS} digits", node)
        return self.construct_yaml_int(node)


_ConfigLoader.add_constructor(_YES_OR_NO, _ConfigLoader.construct_yes_or_no)
_ConfigLoader.add_constructor("tag:yaml.org,2002:int", _ConfigLoader.construct_decimal)
_ConfigLoader.add_constructor("tag:yaml.org,2002:str", _ConfigLoader.construct_text)
_ConfigLoader.add_constructor("tag:yaml.org,2002:timestamp", _ConfigLoader.construct_text)
_ConfigLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d++\.?\d*+|\.\d++)[eE][-+]?\d+$"), list("-+.0123456789")
)
