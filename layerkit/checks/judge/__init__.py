"""Deciding where backward disagrees with the measured slopes. It returns data, never text."""
