"""Checking a net: its layers one by one, and how they are joined."""
