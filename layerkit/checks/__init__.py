"""Measuring, judging, explaining and reporting a layer's gradient."""
