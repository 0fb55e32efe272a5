"""Canvases: copies of images with their padding around them."""

from nirtrain.backends.cpu.kernels.moving import clear, copy
from nirtrain.backends.cpu.tape import Job
from nirtrain.backends.cpu.view import View, new_view
from nirtrain.backends.window import Shape, Window


def needs_padding(window: Window, shape: Shape) -> bool:
    height, width = window.reach
    return bool(window.top or window.left or height > shape[0] or width > shape[1])


def padded(job: Job, x: View, window: Window, fill: float = 0) -> View:
    """Return an image of all that the window covers. A border of zeros is never rewritten."""
    if not needs_padding(window, x.shape[1:]):
        return x
    canvas = new_view(x.shape[0], (*window.reach, x.channels), x.pitch, keeps_zeros=not fill)
    if fill:
        clear(job, canvas.ref, value=fill)
    corner, rows, floats = _inside(canvas, x, window)
    if rows > 0 and floats > 0:
        copy(job, x.ref, x.line, canvas.ref + corner, canvas.line, rows, floats)
    return canvas


def cropped(job: Job, canvas: View, window: Window, shape: Shape) -> View:
    """Return the image without its padding. This reverses `padded`."""
    height, width = window.reach
    covered = height >= window.top + shape[0] and width >= window.left + shape[1]
    x = new_view(canvas.shape[0], shape, keeps_zeros=not covered)
    corner, rows, floats = _inside(canvas, x, window)
    if rows > 0 and floats > 0:
        copy(job, canvas.ref + corner, canvas.line, x.ref, x.line, rows, floats)
    return x


def _inside(canvas: View, x: View, window: Window) -> tuple[int, int, int]:
    """Return the image's offset in the canvas, the rows that fit, and the floats of each row."""
    rows = min(x.shape[1], canvas.shape[1] - window.top)
    columns = min(x.shape[2], canvas.shape[2] - window.left)
    return window.top * canvas.line + window.left * canvas.pitch, rows, columns * x.pitch
