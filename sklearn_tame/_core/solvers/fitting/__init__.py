"""From settings to a solved eigenproblem, and what the user should be told about it."""
