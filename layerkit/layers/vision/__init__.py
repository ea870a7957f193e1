"""Layers that slide a window over an image, or cut one out."""
