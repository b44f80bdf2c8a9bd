"""Image decoding, rectification and stereo synchronization."""
