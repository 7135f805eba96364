"""Pictures: the neighbor graph, laid out with attraction and repulsion."""
