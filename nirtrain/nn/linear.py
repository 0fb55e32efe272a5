"""Convolution and dense layers."""

from nirtrain.backends.window import POINT, Window
from nirtrain.config.model import ConvConfig, DenseConfig
from nirtrain.graph.value import Value
from nirtrain.nn.layer import Layer


def dense(layer: Layer, config: DenseConfig, x: Value) -> Value:
    if config.units is None:
        raise layer.error("only the last dense layer can leave out `units`; add it")
    layer.description = f"dense {config.units}"
    weight = layer.parameter("weight", (config.units, x.size), role="weight", patch=x.shape)
    y = x.reshape((1, 1, x.size)).conv(weight, POINT)
    return y + layer.parameter("bias", (config.units,)) if config.bias else y


def conv(layer: Layer, config: ConvConfig, x: Value) -> Value:
    layer.require_images(config.type)
    size = config.kernel
    span = (size - 1) * config.dilation + 1
    height, top = _axis(x.shape[0], span, config)
    width, left = _axis(x.shape[1], span, config)
    if height < 1 or width < 1:
        raise layer.error(
            f"a {span}x{span} kernel does not fit the {x.shape[0]}x{x.shape[1]} input; "
            "add padding or remove a pool"
        )
    if x.channels % config.groups or config.filters % config.groups:
        raise layer.error(
            f"{config.groups} groups must divide both the {x.channels} input channels and the "
            f"{config.filters} filters; change `groups`"
        )
    options = {"stride": config.stride, "dilation": config.dilation, "groups": config.groups}
    stated = "".join(f" {name} {value}" for name, value in options.items() if value > 1)
    layer.description = f"conv {config.filters} {size}x{size}{stated}"
    window = Window(size, config.stride, height, width, top, left, config.dilation, config.groups)
    y = convolve(layer, "weight", x, config.filters, window)
    return y + layer.parameter("bias", (config.filters,)) if config.bias else y


def convolve(layer: Layer, name: str, x: Value, filters: int, window: Window) -> Value:
    size = window.size
    channels = x.channels // window.groups
    shape = filters, channels, size, size
    return x.conv(layer.parameter(name, shape, role="weight", patch=(size, size, channels)), window)


def _axis(length: int, span: int, config: ConvConfig) -> tuple[int, int]:
    """Return the number of outputs along one axis, and the padding before the first."""
    if config.padding == "same":
        outputs = -(-length // config.stride)
        return outputs, max((outputs - 1) * config.stride + span - length, 0) // 2
    return (length + 2 * config.padding - span) // config.stride + 1, config.padding
