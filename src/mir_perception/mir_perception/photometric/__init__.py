"""Render-and-compare: how well an object at a pose explains the pixels of both views."""
