"""Layers that rescale values by a statistic of their group."""
