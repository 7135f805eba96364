"""What any numerical program needs: arrays, compiled loops, memory, settings and threads."""
