"""What any fitted spectrum can tell."""
