"""A tool's schema and the checking of its arguments, both from its Struct."""

import functools
from typing import Any

import msgspec
from msgspec import Struct

from cryo_daemon.mcp.toolbox import Tool
from cryo_protocol.errors import BadInput


@functools.cache
def input_schema(arguments: type[Struct]) -> dict[str, Any]:
    """Several vendors' models reject `$ref` and `null`, and Gemini rejects any key beside `anyOf`."""
    (root,), definitions = msgspec.json.schema_components([arguments], ref_template="{name}")

    def plain(node: dict[str, Any]) -> dict[str, Any]:
        node = dict(node)
        if name := node.pop("$ref", None):
            node = {key: value for key, value in definitions[name].items() if key != "title"} | node
        if choices := node.pop("anyOf", None):
            choices = [plain(choice) for choice in choices if choice != {"type": "null"}]
            first = plain(choices[0] | node)
            return {"anyOf": [first, *choices[1:]]} if choices[1:] else first
        if "enum" in node and all(isinstance(choice, str) for choice in node["enum"]):
            node["type"] = "string"
        if "properties" in node:
            node["properties"] = {name: plain(field) for name, field in node["properties"].items()}
        for key in ("items", "additionalProperties"):
            if isinstance(node.get(key), dict):
                node[key] = plain(node[key])
        return {key: value for key, value in node.items() if value not in (None, [], ())}

    return {key: value for key, value in plain(root).items() if key != "description"}


def check(tool: Tool, given: dict[str, Any], *, ignore_unknown: bool) -> Struct:
    """Forgives what can mean only one thing: null for absent, "5" for 5, one string for a list of them."""
    schema = input_schema(tool.arguments)
    fields = schema["properties"]
    values = {tool.aliases[name]: given[name] for name in tool.aliases if given.get(name) is not None}
    values |= {name: value for name, value in given.items() if value is not None and name not in tool.aliases}
    if (unknown := [name[:40] for name in values if name not in fields]) and not ignore_unknown:
        takes = ", ".join(fields) or "no arguments"
        raise BadInput(f"Unknown argument: {', '.join(unknown[:5])}. {tool.name} takes {takes}.")
    for name in schema.get("required", ()):
        if name not in values:
            raise BadInput(f"Missing required argument: {name}")
    known = {
        name: [value] if isinstance(value, str) and fields[name].get("type") == "array" else value
        for name, value in values.items()
        if name in fields
    }
    try:
        return msgspec.convert(known, tool.arguments, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(_advice(str(error), fields)) from None


def _advice(complaint: str, fields: dict[str, Any]) -> str:
    cause, _, place = complaint.rpartition(" - at `$.")
    if not cause:
        return f"Invalid arguments: {complaint[:200]}"
    place = place.removesuffix("`")
    field = fields.get(place.partition("[")[0].partition(".")[0], {})
    field = field.get("anyOf", [field])[0]
    choices = field.get("enum") or field.get("items", {}).get("enum")
    hint = f"Choose from {', '.join(map(str, choices))}." if choices else field.get("description", "")
    return f"Invalid argument {place}: {cause[:200]}. {hint}".rstrip()
