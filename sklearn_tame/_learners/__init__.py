"""The classifier and the regressor that learn from few labels."""
