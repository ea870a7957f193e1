"""Borrowing, seeding and calling a layer. Nothing here judges it."""
