"""The Laplacian of a point cloud: Voronoi cells, the weak form, and calculus on both."""
