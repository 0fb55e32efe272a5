"""The code that the CPU and CUDA back ends share, to write kernels and compile them by LLVM."""
