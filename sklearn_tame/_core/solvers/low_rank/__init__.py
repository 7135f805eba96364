"""The eigenproblem of a low-rank kernel."""
