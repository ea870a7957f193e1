"""Small tools that know nothing of layers."""
