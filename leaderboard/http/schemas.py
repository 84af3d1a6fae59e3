"""Python types as JSON Schema.

msgspec's own generator cannot describe what keeps every digit here: raw JSON with a default, and decimals beside text.
"""

from datetime import datetime
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec
from msgspec import Raw, Struct

from leaderboard import codec

Schema = dict[str, Any]

SCORE: Schema = {"type": ["number", "string"]}
PLAIN: dict[Any, Schema] = {
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    datetime: {"type": "string", "format": "date-time"},
    NoneType: {"type": "null"},
    Raw: {},
    Any: {},
}
# These are decoded untyped, and checked by hand once the board is known.
BY_FIELD_NAME: dict[str, Schema] = {
    "score": SCORE,
    "subscores": {"type": ["integer", "string"]},
    "min_score": {"type": ["number", "string", "null"]},
    "max_score": {"type": ["number", "string", "null"]},
    "metadata": {"type": ["object", "null"], "additionalProperties": True},
}
BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum", "pattern": "pattern"}
SIZE_NAMES = {"string": "Length", "array": "Items", "object": "Properties"}


class Schemas:
    """Each struct is described once, in `components`, and referred to from elsewhere."""

    def __init__(self) -> None:
        self.components: dict[str, Schema] = {}
        self._structs: dict[str, type[Struct]] = {}

    def of(self, kind: Any, field_name: str = "") -> Schema:
        origin, parts = get_origin(kind), get_args(kind)
        if origin is Annotated:
            return _constrained(self.of(parts[0], field_name), parts[1])
        if origin is Literal:
            return self.of(type(parts[0])) | {"enum": list(parts)}
        if origin in (Union, UnionType):
            if Decimal in parts:
                return {"type": SCORE["type"] + ["null"] * (NoneType in parts)}
            return {"anyOf": [self.of(part, field_name) for part in parts]}
        if origin is dict:
            return {"type": "object", "additionalProperties": self.of(parts[1])}
        if origin in (list, tuple):
            (item,) = set(parts) - {...}
            size = {"minItems": len(parts), "maxItems": len(parts)} if origin is tuple and ... not in parts else {}
            return {"type": "array", "items": self.of(item, field_name), **size}
        if kind in PLAIN:
            return PLAIN[kind] or BY_FIELD_NAME.get(field_name, {})
        return self._reference(kind)

    def _reference(self, struct: type[Struct]) -> Schema:
        name = struct.__name__
        if self._structs.setdefault(name, struct) is not struct:
            raise TypeError(f"Two types are called {name}")
        if name not in self.components:
            fields = msgspec.structs.fields(struct)
            self.components[name] = {
                "type": "object",
                "properties": {each.encode_name: self.of(each.type, each.name) | default_of(each) for each in fields},
                "required": [each.encode_name for each in fields if each.required],
                **({"additionalProperties": False} if struct.__struct_config__.forbid_unknown_fields else {}),
            }
        return {"$ref": f"#/components/schemas/{name}"}


def default_of(field: msgspec.structs.FieldInfo) -> Schema:
    """In words, because client generators take a field with a `default` for one that is always there."""
    is_telling = field.default != "" and isinstance(field.default, str | int | float)
    return {"description": f"By default {codec.encode(field.default).decode()}."} if is_telling else {}


def _constrained(schema: Schema, meta: msgspec.Meta) -> Schema:
    words = dict(BOUNDS)
    if size := SIZE_NAMES.get(schema.get("type", "")):
        words |= {"min_length": f"min{size}", "max_length": f"max{size}"}
    return schema | {word: getattr(meta, name) for name, word in words.items() if getattr(meta, name) is not None}
