"""Layers whose each output depends on one input alone."""
