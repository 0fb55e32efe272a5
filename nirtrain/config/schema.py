"""The config's JSON Schema, for editors."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import BeforeValidatorFunctionSchema, ModelSchema

from nirtrain.config.root import Config


class _WithShorthands(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        if isinstance(dft, BaseModel):
            dft.model_rebuild()  # Pydantic 2.12 fails on a model whose build is deferred
        return super().encode_default(dft)

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        section = super().model_schema(schema)
        if chosen := section["properties"].get("type"):
            # Its default serves Python callers; in a file, `type` is what picks the section.
            chosen.pop("default", None)
            chosen["description"] = schema["cls"].__doc__
            section["required"] = list(dict.fromkeys(["type", *section.get("required", [])]))
        return section

    def function_before_schema(self, schema: BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        full = super().function_before_schema(schema)
        if not (key := schema.get("metadata", {}).get("shorthand")):
            return full
        # The bare forms are filled in once every section, recursive ones too, is defined.
        return {"anyOf": [full], "shorthand": key}


def _fill_shorthands(value: object, sections: dict[str, Any]) -> None:
    if isinstance(value, dict) and (key := value.pop("shorthand", None)):
        (full,) = value["anyOf"]
        full.pop("discriminator", None)
        for choice in full.get("oneOf", [full]):
            section = sections[choice["$ref"].rpartition("/")[2]]
            if set(section.get("required", [])) <= {key}:
                value["anyOf"].append(section["properties"][key])
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _fill_shorthands(item, sections)


def json_schema() -> dict[str, Any]:
    schema = Config.model_json_schema(schema_generator=_WithShorthands)
    _fill_shorthands(schema, schema["$defs"])
    schema["anyOf"] = [{"required": [budget]} for budget in ("epochs", "steps")]
    return {"$schema": _WithShorthands.schema_dialect, **schema}
