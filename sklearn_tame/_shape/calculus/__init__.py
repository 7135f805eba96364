"""What the Voronoi cells of a shape can tell."""
