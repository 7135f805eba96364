"""The distinct rows and their neighbor graph, which every job shares."""
