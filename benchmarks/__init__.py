"""The benchmarks. There is a package for each question, and the modules here are shared."""
