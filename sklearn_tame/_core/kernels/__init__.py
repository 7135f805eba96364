"""What a kernel is: settings, formulas and facts, and no strategy."""
