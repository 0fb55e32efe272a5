"""The kernels, each beside the function that adds a call of it to a job.

Distances are counted in floats. A `step` leads to the next sample or item, a `line` to the next
row, and a `pitch` to the next pixel. `cpu.tape` defines jobs and items.
"""
