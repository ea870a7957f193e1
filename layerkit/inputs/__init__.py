"""A layer's inputs: how they are written as text, and how their values are drawn."""
