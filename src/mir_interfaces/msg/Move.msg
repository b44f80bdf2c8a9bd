# One object's path between two resting poses: mir_cell.scene.Move.

uint8 index
float64[] time_s
geometry_msgs/Pose[] poses
bool lifted
# The objects on which it ends, the main one first. Empty for the work surface.
uint8[] supports
# The objects that stand on it throughout.
uint8[] carried_indices
