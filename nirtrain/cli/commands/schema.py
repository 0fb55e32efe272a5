import json

from nirtrain.display.streams import print_verbatim


def command() -> None:
    """Print the config's JSON Schema, for editors."""
    from nirtrain.config.schema import json_schema

    print_verbatim(json.dumps(json_schema(), indent=2))
