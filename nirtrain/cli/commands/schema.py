import json

from nirtrain.display.streams import print_result


def command() -> None:
    """Print the config's JSON Schema, for editors."""
    from nirtrain.config.root import Config

    print_result(json.dumps(Config.model_json_schema(), indent=2))
