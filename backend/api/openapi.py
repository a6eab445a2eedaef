"""The API's description, built from the same models that check input and shape output."""

import re
from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from backend import limits
from backend.api.endpoints import ENDPOINTS, Endpoint, blueprint

_VARIABLE = re.compile(r"<int:(\w+)>")
_REFERENCE = "#/components/schemas/{model}"


class ErrorDetails(BaseModel):
    code: str
    message: str
    fields: dict[str, str] = {}


class Error(BaseModel):
    error: ErrorDetails


@blueprint.get("/openapi.json")
@cache
def description() -> dict[str, Any]:
    outputs = [shape for point in ENDPOINTS for shape in point.answers.values() if isinstance(shape, type)]
    inputs = [point.body for point in ENDPOINTS if point.body]
    queries = [point.query for point in ENDPOINTS if point.query]
    wanted: list[Any] = [(model, "serialization") for model in (*outputs, Error)]
    wanted += [(model, "validation") for model in (*inputs, *queries)]
    references, definitions = models_json_schema(wanted, ref_template=_REFERENCE)
    schemas = definitions["$defs"]
    paths: dict[str, dict[str, Any]] = {}
    for point in ENDPOINTS:
        paths.setdefault(_VARIABLE.sub(r"{\1}", point.path), {})[point.method.lower()] = _operation(
            point, references, schemas
        )
    for model in set(queries):
        del schemas[model.__name__]  # its fields have become parameters
    return {
        "openapi": "3.1.0",
        "info": {"title": "Tellrun", "version": "1"},
        "servers": [{"url": blueprint.url_prefix}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(point: Endpoint, references: dict[Any, Any], schemas: dict[str, Any]) -> dict[str, Any]:
    def answer(shape: Any, words: str) -> dict[str, Any]:
        if shape is None:
            return {"description": words}
        content = (
            {shape: {}}
            if isinstance(shape, str)
            else {"application/json": {"schema": references[shape, "serialization"]}}
        )
        return {"description": words, "content": content}

    number = {"type": "integer", "minimum": 0, "maximum": limits.UID}
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": number}
        for name in _VARIABLE.findall(point.path)
    ]
    parameters += [{"name": name, "in": "header", "schema": {"type": "string"}} for name in point.headers]
    if point.query:
        fields = schemas[point.query.__name__]
        for name, schema in fields["properties"].items():
            parameters.append(
                {
                    "name": name,
                    "in": "query",
                    "required": name in fields.get("required", []),
                    "schema": schema,
                }
            )
    responses = {str(status): answer(shape, "Done") for status, shape in point.answers.items()}
    operation = {
        "summary": point.summary,
        "parameters": parameters,
        "responses": responses | {"default": answer(Error, "Refused")},
    }
    if point.body:
        schema = references[point.body, "validation"]
        if point.method == "PATCH":
            whole = schemas[point.body.__name__]
            properties = {
                name: {k: v for k, v in field.items() if k != "default"}
                for name, field in whole["properties"].items()
            }
            schema = {"type": "object", "properties": properties, "additionalProperties": False}
        media_type = "multipart/form-data" if point.upload else "application/json"
        operation["requestBody"] = {"required": True, "content": {media_type: {"schema": schema}}}
    return operation
