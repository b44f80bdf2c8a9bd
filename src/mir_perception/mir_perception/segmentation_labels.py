"""What a pixel shows, and the order of the encoder's masks.

In a label image 0 is the background and 1, 2 and 3 are the objects.
"""

ROBOT = 4
INTRUDER = 5
"""A hand, a stick, or anything else that is neither the cell nor one of its objects."""

MASK_STRIDE_PX = 2
AMODAL_MASKS = slice(0, 3)
"""Each object's silhouette, hidden parts included."""
VISIBLE_MASKS = slice(3, 6)
ROBOT_MASK = 6
INTRUDER_MASK = 7
MASK_COUNT = 8
