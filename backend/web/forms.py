"""HTML forms as plain values for use cases, and their errors back at the fields."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, get_origin

from flask import Response, flash, redirect, render_template, request

from backend.errors import Conflict, Forbidden, Invalid, Unreachable
from backend.fields import F, Fields, parse
from backend.text import clean, unix_lines
from backend.web.addresses import way_back
from backend.web.display import viewer_zone


@dataclass
class Form:
    values: dict[str, Any] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    message: str = ""
    status: int = 200
    confirming: str = ""  # what the person has been asked to confirm by sending the form again

    @classmethod
    def of(cls, schema: type[Fields], stored: object = None, **given: Any) -> "Form":
        """What was just submitted or, on a first visit, the stored object or the defaults."""
        if request.method == "POST":
            return cls({name: _submitted(name, spec) for name, spec in schema.model_fields.items()})
        defaults = {
            name: None if spec.is_required() else spec.default for name, spec in schema.model_fields.items()
        }
        return cls({name: getattr(stored, name, default) for name, default in defaults.items()} | given)

    def without(self, *names: str) -> dict[str, Any]:
        return {name: value for name, value in self.values.items() if name not in names}

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Keep a refusal on the form, which is then shown again with all that was typed."""
        try:
            yield
        except Invalid as error:
            self.errors, self.status = error.fields, error.status
        except (Conflict, Forbidden, Unreachable) as error:
            self.message, self.status = error.message, error.status

    def render(self, template: str, **context: Any) -> Response:
        return Response(render_template(template, form=self, **context), self.status)


def _submitted(name: str, spec: Any) -> Any:
    if get_origin(spec.annotation) is list:
        return request.form.getlist(name)
    if spec.annotation is bool:
        return name in request.form
    return text(name) or ("" if spec.default == "" else None)


def text(name: str) -> str:
    return clean(unix_lines(request.form.get(name, "")))


def saving() -> bool:
    """False on a first visit, and when the form was sent only to search one of its pickers."""
    return request.method == "POST" and request.form.get("action") != "find"


def from_query(schema: type[F]) -> F:
    return parse(
        schema, {name: value for name, value in request.args.items() if value and name in schema.model_fields}
    )


def moment(typed: str | None) -> datetime | str | None:
    """A browser sends local time with no zone. What cannot be read is left for validation to report."""
    try:
        parsed = datetime.fromisoformat(typed) if typed else None
    except ValueError:
        return typed
    return parsed and (parsed if parsed.tzinfo else parsed.replace(tzinfo=viewer_zone()))


def submission_key(*values: object) -> str | None:
    """The same for a second click on the same form, and different once anything in it has changed."""
    once = request.form.get("once")
    return once and fingerprint(once, *values)


def fingerprint(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


def is_htmx() -> bool:
    return "HX-Request" in request.headers


def go(url: str, message: str = "") -> Response:
    if message:
        flash(message)
    if is_htmx():
        return Response(headers={"HX-Redirect": url})
    return Response.force_type(redirect(url, 303))  # type: ignore[return-value]


def go_back(default: str, message: str = "") -> Response:
    return go(way_back(default), message)
