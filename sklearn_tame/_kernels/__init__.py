"""Kernels, and the tiled product K(X, Y) @ V that everything else is made of."""
