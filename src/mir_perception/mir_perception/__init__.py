"""Perception: embeddings, object tracks and success detection from stereo images."""
