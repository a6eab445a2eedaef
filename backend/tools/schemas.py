"""Checking values against JSON Schemas that models and servers wrote, and that may be hostile."""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from backend import limits
from backend.text import from_json, shorten, to_json

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

PATTERN_SECONDS = 0.2


def problems(schema: dict[str, Any], value: Any) -> dict[str, str]:
    """A message for each top-level field at fault. The key "" stands for the value as a whole."""
    found: dict[str, str] = {}
    try:
        for error in islice(_validator(to_json(schema)).iter_errors(value), 20):
            if error.validator == "required" and not error.path:
                missing = (name for name in error.validator_value if name not in error.instance)  # type: ignore[union-attr, operator]
                found |= dict.fromkeys(missing, "This is required.")
            else:
                found.setdefault(str(error.path[0]) if error.path else "", shorten(error.message, 300) + ".")
    except Exception as error:  # a schema can loop, refer to nothing, or hold a broken pattern
        return {"": f"The schema cannot be applied ({type(error).__name__})."}
    return found


def describe(found: dict[str, str]) -> str:
    return " ".join(f"{name}: {message}" if name else message for name, message in found.items())


def flaw(schema: dict[str, Any], from_model: bool = False) -> str | None:
    """Why this schema cannot be used, if it cannot."""
    from jsonschema import SchemaError

    if len(written := to_json(schema)) > limits.SCHEMA_CHARS:
        return f"The schema is longer than the limit of {limits.SCHEMA_CHARS:,} characters."
    if from_model and '"patternProperties":' in written:
        return "The schema cannot use patternProperties."  # those patterns escape the time limit below
    try:
        _validator(written).check_schema(schema)
    except SchemaError as error:
        return f"The schema is not valid: {shorten(error.message, 300)}."
    except Exception as error:
        return f"The schema is not valid: {error}."
    return None


@lru_cache(maxsize=256)
def _validator(written: str) -> "Validator":
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    schema = from_json(written)
    draft = _with_timed_patterns(validators.validator_for(schema, Draft202012Validator))
    # An empty registry keeps `$ref` from fetching addresses.
    validator: Validator = draft(_one_draft(schema), registry=Registry(), format_checker=draft.FORMAT_CHECKER)
    return validator


def _one_draft(schema: Any) -> Any:
    """A `$schema` on a part would switch that part back to the stock validator."""
    if isinstance(schema, dict):
        return {key: _one_draft(value) for key, value in schema.items() if key != "$schema"}
    return [_one_draft(item) for item in schema] if isinstance(schema, list) else schema


@cache
def _with_timed_patterns(draft: Any) -> Any:
    """Python's own regular expressions cannot be interrupted, and a bad one stalls the whole process."""
    import regex
    from jsonschema import ValidationError, validators

    def pattern(
        validator: object, expression: str, value: object, schema: object
    ) -> Iterator[ValidationError]:
        if isinstance(value, str) and not regex.search(expression, value, timeout=PATTERN_SECONDS):
            yield ValidationError(f"{value!r} does not match {expression!r}")

    return validators.extend(draft, {"pattern": pattern})  # type: ignore[no-untyped-call]
