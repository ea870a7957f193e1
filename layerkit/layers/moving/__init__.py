"""Layers that only move values about."""
