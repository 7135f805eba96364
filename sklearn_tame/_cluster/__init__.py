"""Spectral clustering that can place new rows."""
