"""Offscreen rendering of the cell."""
