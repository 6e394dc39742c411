"""Running fast on this machine: numba's kernels, their cache, vector lanes and threads."""
