"""The vocabulary that every package shares: cameras, cells, objects, scenes and trajectories."""
