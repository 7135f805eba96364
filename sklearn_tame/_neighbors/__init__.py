"""The one neighbor search."""
