"""The diffusion map that tunes itself."""
