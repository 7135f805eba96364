"""The transformer whose columns the labels choose."""
