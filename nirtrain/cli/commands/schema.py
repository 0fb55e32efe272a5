import json

from nirtrain.display.streams import print_result


def command() -> None:
    """Print the config's JSON Schema, for editors."""
    from nirtrain.config.schema import json_schema

    print_result(json.dumps(json_schema(), indent=2))
