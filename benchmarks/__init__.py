"""Speed, memory and accuracy, measured beside other packages. Run `python -m benchmarks`."""
