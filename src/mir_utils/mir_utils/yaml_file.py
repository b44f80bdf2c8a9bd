"""Reading the YAML files that users edit."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, get_args, get_origin

import pydantic
import yaml
from pydantic_core import ErrorDetails

from mir_utils.errors import InputError

MAX_YAML_BYTES = 256 * 2**10
_MAX_VALUES = 50_000  # Aliases can expand a few lines to billions of values.
_MAX_REPORTED_ERRORS = 5
_NO_BREAK_SPACE = "\xa0".encode()  # Text that is copied from a web page has them.
_EXPECTED_BY_ERROR_TYPE = {
    "float_parsing": "a number",
    "float_type": "a number",
    "finite_number": "a finite number",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "dict_type": "keys and values, as in `key: value`",
    "model_type": "keys and values, as in `key: value`",
    "path_type": "a file's path",
    "tuple_type": "a list, as in [1, 2, 3]",
}
_HINTS_BY_PATTERN = {
    r"\d,\d": "decimals take a point",
    r"[A-Za-z]:[^\s\\/]": "a colon needs a space after it",
    r"\t": "use spaces for tabs",
    r"[^\x00-\x7f]": "retype its quotes, dashes and spaces as plain ones",
}

KeyPath = tuple[str | int, ...]


class ConfigModel(pydantic.BaseModel):
    """A part of a user's file: immutable, finite, and with no unknown keys."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _default_empty_section(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        """Use the default for a key whose nested lines are all commented out."""
        default = cls.model_fields[str(info.field_name)].default
        return default if value is None and (isinstance(default, ConfigModel) or default == ()) else value

    @pydantic.field_validator("*")
    @classmethod
    def _resolve_relative_path(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        if not isinstance(value, Path) or not info.context:
            return value
        path = Path(str(value).replace("\\", "/"))
        return info.context["directory"] / (path.expanduser() if path.parts[:1] == ("~",) else path)


def require_range(low: float, high: float, unit: str) -> pydantic.AfterValidator:
    """Return a range validator for an `Annotated` number. Its message names the unit, a common mistake."""

    def check_range(value: float) -> float:
        if not low <= value <= high:
            raise ValueError(f"must be in {unit}, from {low:g} to {high:g}, not {value:g}")
        return value

    return pydantic.AfterValidator(check_range)


def read_yaml[SectionT: ConfigModel](path: Path, schema: type[SectionT]) -> SectionT:
    """Read a file and validate it against `schema`. Keys are case-insensitive; paths are relative to it.

    Raises:
        InputError: naming each bad line and key.
    """
    return _Document(path).validate(schema)


def read_named_sections[SectionT: ConfigModel](path: Path, schema: type[SectionT]) -> dict[str, SectionT]:
    """As `read_yaml`, for a file that maps names to sections. The names keep their case and order."""
    document = _Document(path)
    sections = document.validate(dict[str, schema])  # type: ignore[valid-type]
    if not sections:
        raise InputError(f"{path} is empty. The files in config/ show what it can hold.")
    return {document.top_level_keys.get(key, key): section for key, section in sections.items()}


class _Document:
    """A file's values and their lines. Scalars stay strings: YAML 1.1 reads 010 as 8 and 5e-2 as text."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._marks: dict[KeyPath, yaml.Mark] = {}
        self._value_count = 0
        self.top_level_keys: dict[str, str] = {}  # From lower case to the spelling in the file.
        try:
            with path.open("rb") as file:
                data = file.read(MAX_YAML_BYTES + 1)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        if len(data) > MAX_YAML_BYTES:
            raise InputError(
                f"{path} is over the limit of {MAX_YAML_BYTES // 2**10} KiB. Is it the right file?"
            )
        try:
            self.contents = self._convert_node(
                yaml.compose(data.replace(_NO_BREAK_SPACE, b" "), yaml.SafeLoader), ()
            )
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            context_mark = error.context_mark
            context = f" {error.context} from line {context_mark.line + 1}" if context_mark and mark else ""
            raise InputError(
                f"Correct {path}: {_add_line_and_hint(mark, f'{error.problem}{context}')}."
            ) from error
        except (yaml.YAMLError, ValueError, OverflowError) as error:
            raise InputError(f"{path} is not UTF-8 text. Save it as plain text in UTF-8.") from error
        except RecursionError as error:
            raise InputError(f"{path} is nested too deeply. Is it the right file?") from error
        if self.contents is None:
            raise InputError(f"{path} is empty. The files in config/ show what it can hold.")

    def validate[ValueT](self, schema: type[ValueT]) -> ValueT:
        context = {"directory": self._path.parent.absolute()}
        try:
            return pydantic.TypeAdapter(schema).validate_python(self.contents, context=context)
        except pydantic.ValidationError as error:
            messages = dict.fromkeys(self.format_error(detail, schema) for detail in error.errors())
            raise InputError(
                f"Correct {self._path}: {'; '.join(list(messages)[:_MAX_REPORTED_ERRORS])}."
            ) from error

    def format_error(self, detail: ErrorDetails, schema: type) -> str:
        key_path, error_type = detail["loc"], detail["type"]
        if error_type == "missing" and isinstance(key_path[-1], int):
            key_path, text = key_path[:-1], f"has too few values ({len(detail['input'])})"
        elif error_type == "missing":
            text = "is missing"
        elif error_type == "extra_forbidden":
            text = f"is not a known key (choose from {', '.join(_list_schema_keys(schema, key_path[:-1]))})"
        elif error_type == "too_long":
            text = f"has {len(detail['input'])} values, and takes {detail['ctx']['max_length']} at most"
        elif error_type == "value_error":
            text = str(detail["ctx"]["error"])
        else:
            expected = _EXPECTED_BY_ERROR_TYPE.get(error_type) or re.sub(
                r"^\w+ should (be )?", "", detail["msg"]
            )
            actual = "empty" if detail["input"] is None else f"{detail['input']!r:.40}"
            text = f"must be {expected}, not {actual}"
        name = ".".join(key for key in key_path if isinstance(key, str)) or "the file"
        marks = (
            self._marks[key_path[:n]] for n in range(len(key_path), 0, -1) if key_path[:n] in self._marks
        )
        return _add_line_and_hint(next(marks, None), f"{name:.80} {text}")

    def _convert_node(self, node: yaml.Node | None, key_path: KeyPath) -> Any:
        self._value_count += 1
        if self._value_count > _MAX_VALUES:
            raise InputError(f"{self._path} has over {_MAX_VALUES} values, the limit. Is it the right file?")
        if node is None or node.tag.endswith(":null"):
            return None
        if isinstance(node, yaml.ScalarNode):
            return node.value.strip()
        if isinstance(node, yaml.SequenceNode):
            self._marks |= {(*key_path, n): item.start_mark for n, item in enumerate(node.value)}
            return [self._convert_node(item, (*key_path, n)) for n, item in enumerate(node.value)]
        merged: dict[str, Any] = {}
        explicit: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = key_node.value.strip().lower() if isinstance(key_node, yaml.ScalarNode) else "?"
            if key == "<<" and isinstance(value_node, yaml.MappingNode):
                merged |= self._convert_node(value_node, key_path) or {}
            elif key in explicit:
                raise yaml.MarkedYAMLError(
                    problem=f"{key:.80} is given twice", problem_mark=key_node.start_mark
                )
            else:
                self._marks[*key_path, key] = key_node.start_mark
                if not key_path:
                    self.top_level_keys[key] = str(key_node.value).strip()
                explicit[key] = self._convert_node(value_node, (*key_path, key))
        return merged | explicit


def _add_line_and_hint(mark: yaml.Mark | None, text: str) -> str:
    """Return `text` with the line number, and a hint if that line has a common typing mistake."""
    if mark is None:
        return text
    line = str(mark.buffer)[mark.index - mark.column :].partition("\n")[0].partition("#")[0]
    hints = [hint for pattern, hint in _HINTS_BY_PATTERN.items() if re.search(pattern, line)]
    return f"line {mark.line + 1}: {text}" + "".join(f" ({hint})" for hint in hints[:1])


def _list_schema_keys(annotation: Any, key_path: KeyPath) -> list[str]:
    """Return the keys of the section at `key_path` in a schema."""
    if get_origin(annotation) is dict:
        return _list_schema_keys(get_args(annotation)[1], key_path[1:])
    if not (isinstance(annotation, type) and issubclass(annotation, ConfigModel)):
        return next(
            (keys for part in get_args(annotation) if (keys := _list_schema_keys(part, key_path))), []
        )
    names = [key for key in key_path if isinstance(key, str)]
    fields = annotation.model_fields
    return _list_schema_keys(fields[names[0]].annotation, tuple(names[1:])) if names else list(fields)
