"""What a job is given of a fit: its spectrum, or a low-rank factor of its kernel."""
