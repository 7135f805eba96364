"""What can be computed from a fit: heat flow, operators, distances, bounds and a score."""
