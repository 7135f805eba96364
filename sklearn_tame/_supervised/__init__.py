"""Features and predictions that labels shape."""
