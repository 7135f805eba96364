"""The eigenproblem on the centroids of small cells."""
