"""Linear algebra. Nothing here knows about kernels."""
