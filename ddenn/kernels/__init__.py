"""What the numba kernels are built from: compilation, vectors and random numbers."""
