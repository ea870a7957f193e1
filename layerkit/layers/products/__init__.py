"""Products and sums."""
