"""Refits whose columns keep their meaning."""
