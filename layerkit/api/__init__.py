"""The entry points: their signatures and documentation. The work is done elsewhere."""
