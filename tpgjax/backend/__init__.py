"""All that knows XLA: kernels, loops over rows, devices, and helpers for pytrees and randomness."""
