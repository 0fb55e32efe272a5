"""The operations as GPU kernels: written in Python, compiled to PTX by LLVM, run as a graph."""

from nirtrain.extras import require_extra

# Other libraries share the `cuda` namespace, so finding it is not enough.
for module in "cuda", "cuda.bindings":
    require_extra("cuda", "the GPU back end", module)
