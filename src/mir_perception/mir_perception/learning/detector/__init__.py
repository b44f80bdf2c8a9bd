"""Training the appearance-conditioned detector on procedural, ray-marched images."""
