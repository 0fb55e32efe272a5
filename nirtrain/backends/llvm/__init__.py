"""What the CPU and CUDA back ends share: writing a kernel in Python, and compiling it by LLVM."""
