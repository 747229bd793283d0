"""A strict YAML parser: scalars stay text, a repeated key is an error, and each key keeps its line number."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from oloproof import limits
from oloproof.errors import InputError
from oloproof.files import PathLike
from oloproof.safe_text import escape_controls, quote_text

_NULLS = ("", "~", "null", "Null", "NULL")


class YamlMapping(dict[str, Any]):
    """A YAML mapping, with the line on which it starts and the line of each key."""

    def __init__(self, line: int) -> None:
        super().__init__()
        self.line = line
        self.lines: dict[str, int] = {}


def parse_yaml(text: str, path: PathLike, error_type: type[InputError] = InputError) -> Any:
    """Return the one document in `text` as strings, None, lists and `YamlMapping`s. `path` is for error messages."""
    try:
        return _DocumentBuilder(yaml.parse(text, Loader=yaml.CBaseLoader)).build_document()
    except yaml.MarkedYAMLError as yaml_error:
        line = yaml_error.problem_mark.line + 1 if yaml_error.problem_mark else 1
        remedy = yaml_error.note or "Check the indentation (spaces, not tabs), the quotes and the brackets."
        message = f"{escape_controls(path)}, line {line}: {yaml_error.problem}. {remedy}"
        raise error_type(message, code="invalid_yaml") from None
    except yaml.YAMLError:
        message = f"{escape_controls(path)}: holds control characters. Save it as plain UTF-8 text."
        raise error_type(message, code="invalid_yaml") from None


def dump_yaml(value: Any) -> str:
    """Return `value` as YAML. A value of a type that JSON lacks is written as text."""
    return yaml.safe_dump(json.loads(json.dumps(value, default=_to_json_value)), sort_keys=False, allow_unicode=True)


def quote_yaml(name: str) -> str:
    """Return a YAML scalar that reads back as `name`, whatever characters that has."""
    if re.fullmatch(r"[A-Za-z_][\w.-]*", name, re.ASCII) and name.lower() != "null":
        return name
    quoted = json.dumps(name, ensure_ascii=False)
    return "".join(character if character.isprintable() else f"\\U{ord(character):08x}" for character in quoted)


def _to_json_value(value: Any) -> Any:
    if hasattr(value, "keys"):
        return dict(value)
    return sorted(value) if isinstance(value, set | frozenset) else str(value)


def _build_yaml_error(event: Any, problem: str, remedy: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark, note=remedy)


class _DocumentBuilder:
    """Builds a document from the parser's `events`, and counts its nodes to limit how far aliases expand."""

    def __init__(self, events: Iterator[Any]) -> None:
        self.events = events
        self.anchors: dict[str, tuple[Any, int]] = {}
        self._written_count = 0
        self._aliased_count = 0

    def build_document(self) -> Any:
        document = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self.build_node(next(self.events), 0)
                if document is not None and value is not None:
                    raise _build_yaml_error(event, "a second document starts here", "Keep one document in the file.")
                document = document if value is None else value
        return document

    def build_node(self, event: Any, depth: int) -> Any:
        if depth > limits.YAML_DEPTH:
            raise _build_yaml_error(event, f"nesting is over the limit of {limits.YAML_DEPTH} levels", "Flatten it.")
        if isinstance(event, yaml.AliasEvent):
            return self.resolve_alias(event)
        count_before = self._written_count + self._aliased_count
        self._written_count += 1
        node: Any
        if isinstance(event, yaml.ScalarEvent):
            node = None if not event.style and event.value in _NULLS else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            node = [self.build_node(item, depth + 1) for item in self.iter_members()]
        else:
            node = self.build_mapping(event, depth)
        if event.anchor:
            self.anchors[event.anchor] = node, self._written_count + self._aliased_count - count_before
        return node

    def iter_members(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def resolve_alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            raise _build_yaml_error(event, f"the alias {quote_text(event.anchor)} is not defined", "Define it above.")
        node, size = self.anchors[event.anchor]
        self._aliased_count += size
        if self._aliased_count > limits.YAML_ALIASED_VALUES:
            problem = f"aliases expand past the limit of {limits.YAML_ALIASED_VALUES:,} values"
            raise _build_yaml_error(event, problem, "Use fewer aliases.")
        return node

    def build_mapping(self, start: Any, depth: int) -> YamlMapping:
        node = YamlMapping(start.start_mark.line + 1)
        for event in self.iter_members():
            key = self.build_node(event, depth + 1)
            if not isinstance(key, str):
                raise _build_yaml_error(event, "a key is not plain text", "Write it as `key: value`.")
            if key in node:
                problem = f"the key {quote_text(key)} is repeated from line {node.lines[key]}"
                raise _build_yaml_error(event, problem, "Keep one of them.")
            node.lines[key] = event.start_mark.line + 1
            node[key] = self.build_node(next(self.events), depth + 1)
        if isinstance(node.get("<<"), YamlMapping):
            merged = node.pop("<<")
            node.update(merged | node)
            node.lines = merged.lines | node.lines
        return node
