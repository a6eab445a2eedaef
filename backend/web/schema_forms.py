"""A form built from a JSON Schema, for answering a question or editing a call's arguments."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from backend.errors import Invalid
from backend.text import from_json, to_json, unix_lines
from backend.web.forms import text

_YES_OR_NO = [True, False]


@dataclass(frozen=True)
class SchemaField:
    key: str | None  # None: the whole value, as JSON
    name: str
    label: str
    hint: str
    control: str  # text, number, date, choice or json
    required: bool
    choices: list[Any]
    default: Any = None

    @property
    def options(self) -> list[tuple[str, str]]:
        return [(to_json(choice), _label(choice)) for choice in self.choices]

    def shown(self, values: dict[str, Any]) -> str:
        if self.key is not None and self.key not in values:
            return ""
        value = values if self.key is None else values[self.key]
        if self.control in ("text", "date"):
            return str(value)
        return to_json(value, 2 if self.control == "json" else None)


def fields_of(schema: dict[str, Any], prefix: str, values: dict[str, Any] | None = None) -> list[SchemaField]:
    """Anything that the simple controls cannot hold is edited as JSON."""
    properties, required = schema.get("properties") or {}, schema.get("required")
    required = required if isinstance(required, list) else []
    if not properties or not {*required, *(values or {})} <= set(properties):
        return [SchemaField(None, f"{prefix}.json", "As JSON", "", "json", True, [])]
    fields = []
    for position, (key, described) in enumerate(properties.items()):
        rules = described if isinstance(described, dict) else {}
        control, choices = _control(rules)
        label = str(rules.get("title") or key[:1].upper() + key[1:].replace("_", " "))
        name, hint, default = f"{prefix}.{position}", str(rules.get("description", "")), rules.get("default")
        fields.append(SchemaField(key, name, label, hint, control, key in required, choices, default))
    return fields


def _label(choice: Any) -> str:
    if isinstance(choice, bool):
        return "Yes" if choice else "No"
    return choice if isinstance(choice, str) else to_json(choice)


def _control(rules: dict[str, Any]) -> tuple[str, list[Any]]:
    if "enum" in rules or rules.get("type") == "boolean":
        return "choice", rules.get("enum", _YES_OR_NO)
    if rules.get("type") == "string":
        return "date" if rules.get("format") == "date" else "text", []
    return "number" if rules.get("type") in ("number", "integer") else "json", []


def read(fields: list[SchemaField], before: dict[str, Any] | None = None) -> dict[str, Any]:
    """A field that was left as it was shown keeps its value exactly, line ends and all."""
    values: dict[str, Any] = {}
    for field in fields:
        typed = text(field.name)
        if field.key is None:
            return _whole(field, typed)
        if before and field.key in before and typed == unix_lines(field.shown(before)):
            values[field.key] = before[field.key]
        elif typed:
            values[field.key] = typed if field.control in ("text", "date") else _json(field, typed)
    return values


def _whole(field: SchemaField, typed: str) -> dict[str, Any]:
    if not isinstance(value := _json(field, typed or "{}"), dict):
        raise Invalid({field.name: "This must be a JSON object."})
    return value


def _json(field: SchemaField, typed: str) -> Any:
    if field.control == "number":  # browsers let 007 and .5 through, which JSON does not
        with suppress(ValueError):
            typed = str(int(typed) if typed.lstrip("-").isdecimal() else float(typed))
    try:
        return from_json(typed)
    except ValueError as error:
        problem = (
            "This should be a number." if field.control == "number" else f"This is not valid JSON: {error}."
        )
        raise Invalid({field.name: problem}) from None
