"""Checks that the cameras still show the scene that they were calibrated for."""
