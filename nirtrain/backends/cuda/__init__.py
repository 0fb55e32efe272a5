"""The `cuda` back end. Kernels are written in Python, compiled to PTX, and run as a CUDA graph."""

from nirtrain.extras import require_extra

# Other libraries share the `cuda` namespace, so finding it is not enough.
for module in "cuda", "cuda.bindings":
    require_extra("cuda", "the GPU back end", module)
