"""Carrying a plan out on a cell, in closed loop. Nothing here knows of ROS."""
