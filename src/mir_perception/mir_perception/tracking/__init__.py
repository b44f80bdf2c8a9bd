"""Object poses over time, and their segmentation into moves."""
