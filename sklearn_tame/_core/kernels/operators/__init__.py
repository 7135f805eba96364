"""Kernel matrices as operators, and the kernels bound to centers that give them."""
