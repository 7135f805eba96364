"""The Laplacian in any dimension: its weak form on a small smooth basis (Rayleigh and Ritz)."""
