"""What a fitted model can tell: heat flow, error bounds and the score."""
