"""The description of the JSON API, made from the types that the views take and give."""

import re
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import msgspec

from craterlog_web.downloads import MEDIA_TYPES, Download
from craterlog_web.problems import Problem
from craterlog_web.routes import VIEWS, View

_PATH_PARAMETER = re.compile(r"\{(\w+)(?::\w+)?\}")
_PROBLEMS = {
    "202": "The builds are still being counted. Ask again after `Retry-After` seconds.",
    "400": "A parameter or the query is wrong.",
    "401": "The token is missing or wrong.",
    "404": "Nothing has that name.",
    "503": "The store does not answer.",
}


def describe_api() -> dict[str, Any]:
    """OpenAPI 3.1."""
    (problem, *values), schemas = msgspec.json.schema_components(
        [Problem, *(view.types[1] if view.template else bytes for view in VIEWS)],
        ref_template="#/components/schemas/{name}",
    )
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "craterlog",
            "version": version("craterlog"),
            "description": "The data of each page. Text that came from a log is untrusted.",
        },
        "paths": {
            _PATH_PARAMETER.sub(r"{\1}", view.api_path): {"get": _operation(view, value, problem)}
            for view, value in zip(VIEWS, values, strict=True)
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{}, {"token": []}],
    }


def _operation(view: View, value: object, problem: object) -> dict[str, Any]:
    files = MEDIA_TYPES.values() if view.types[1] is Download else ["text/plain"]
    content = {"application/json": {"schema": value}} if view.template else {f: {} for f in files}
    problems = {
        status: {"description": text, "content": {"application/json": {"schema": problem}}}
        for status, text in _PROBLEMS.items()
    }
    return {
        "operationId": view.show.__name__,
        "summary": view.show.__doc__,
        "parameters": list(_parameters(view)),
        "responses": {"200": {"description": "Found.", "content": content}} | problems,
    }


def _parameters(view: View) -> Iterator[dict[str, Any]]:
    kind = view.types[0]
    in_path = _PATH_PARAMETER.findall(view.path)
    for name, schema in msgspec.json.schema(kind)["$defs"][kind.__name__]["properties"].items():
        place = "path" if name in in_path else "query"
        yield {"name": name, "in": place, "required": name in in_path, "schema": schema}
