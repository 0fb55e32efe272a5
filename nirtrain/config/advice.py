"""What to tell somebody who wrote a name that the config does not know."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from unicodedata import normalize

from nirtrain.config.expected import Expected, keys_of
from nirtrain.config.section import Section

# Names from Keras, PyTorch and others, and ours for the same thing.
OTHER_NAMES = {
    "base": ("initial", "learning_rate", "lr", "max_lr", "rate", "value"),
    "categorical": ("categories",),
    "cross_entropy": ("bce", "ce", "nll", "sparse_categorical_crossentropy"),
    "dense": ("fc", "fully_connected", "linear"),
    "drop": ("multistep", "step"),
    "exp": ("exponential",),
    "factor": ("gamma",),
    "filters": ("channels", "out_channels", "units"),
    "he": ("he_normal", "kaiming"),
    "ignore": ("drop", "exclude"),
    "inputs": ("images", "x"),
    "kernel": ("size",),
    "labels": ("targets", "y"),
    "lr": ("learning_rate",),
    "mae": ("l1", "mean_absolute_error"),
    "minibatch": ("batch", "batch_size"),
    "mse": ("l2", "mean_squared_error"),
    "rate": ("p",),
    "size": ("batch_size", "kernel", "kernel_size"),
    "target": ("label", "y"),
    "type": ("kind", "name"),
    "units": ("neurons", "out_features", "size"),
    "validation": ("val", "val_split"),
    "xavier": ("glorot", "glorot_uniform"),
}
LOSS_INCLUDES_SOFTMAX = "the loss already includes softmax; remove this layer"
NEEDLESS_LAYERS = {
    "softmax": LOSS_INCLUDES_SOFTMAX,
    "logsoftmax": LOSS_INCLUDES_SOFTMAX,
    "flatten": "a dense layer flattens its input; remove this layer",
    "input": "the input's shape comes from the data; remove this layer",
}


def nearest(name: str, known: Collection[str]) -> str | None:
    name = normalize("NFKC", name[:100]).lower()
    synonyms = [ours for ours in known if name in OTHER_NAMES.get(ours, ())]
    return next(iter(synonyms or get_close_matches(name, known, n=1, cutoff=0.65)), None)


def choose_from(name: str, known: Collection[str]) -> str:
    if match := nearest(name, known):
        return f'did you mean "{match}"?'
    return f"choose from {', '.join(known)}"


def for_type(name: str, expected: Expected) -> str:
    if "dense" in expected.types and (advice := NEEDLESS_LAYERS.get(name.lower().replace("_", ""))):
        return advice
    return f'unknown type "{name}"; {choose_from(name, expected.types)}'


def for_key(name: str, section: type[Section], siblings: Expected, root: Expected) -> str:
    """`siblings` holds the other sections that could have been chosen in this one's place."""
    if any(char.isspace() and char != " " for char in name):
        return "it holds an invisible character; retype the line with ordinary spaces"
    if re.match(r"\w+[:=]", name):
        return "write a colon and a space between a key and its value"
    if name.isdigit():
        return "if this is the end of a number, write the number without a comma"
    known = list(keys_of(section))
    if name == "activation" and "dense" in siblings.types:
        return "an activation is a layer of its own, such as `- relu`"
    match = nearest(name, known)
    if not match or name not in OTHER_NAMES.get(match, ()):
        if owners := [kind for kind, other in siblings.types.items() if name in keys_of(other)]:
            return f"it belongs to type {' or '.join(owners)}"
        if not match and (home := _home(name, root)):
            return f"did you mean {home}?"
    return choose_from(name, [key for key in known if key != "type"] or known)


def _home(name: str, root: Expected) -> str | None:
    """The shallowest dotted key that ends in `name`."""
    level = [("", root)]
    while level:
        level = [
            (f"{path}{key}.", child)
            for path, expected in level
            for section in expected.sections
            for key, child in keys_of(section).items()
        ]
        for path, _ in level:
            if f".{path}".endswith(f".{name}."):
                return path[:-1]
    return None
