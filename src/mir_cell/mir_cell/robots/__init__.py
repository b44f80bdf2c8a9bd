"""Kinematic constants of the supported robots."""
