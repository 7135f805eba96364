"""The finite-volume Laplacian of a curve, a surface or a solid, from its Voronoi cells."""
