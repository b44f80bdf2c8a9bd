"""Measuring a cell: the lenses, the cameras in `base`, the basket and the tool."""
