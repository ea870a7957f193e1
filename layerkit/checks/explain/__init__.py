"""From wrong values to their cause: where they lie, and what would mend them."""
