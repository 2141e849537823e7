"""How kernels are compiled, and how work is spread over threads and processes."""
