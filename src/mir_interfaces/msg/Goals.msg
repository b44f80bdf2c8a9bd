# What a tracker is told of a demonstration: mir_cell.scene.Goals. Poses are in `base`.

# From mir_cell.object_serialization.serialize_objects. Indices below refer to this set.
uint8[] objects
geometry_msgs/Pose[] start_poses
Move[] moves
Support[] stacks
bool released

# One embedding for each entry of `time_s`, row-major.
float64[] time_s
float32[] embeddings
string encoder
bool located

# Where the demonstration began, if the goals were retargeted to `start_poses`. Otherwise empty.
geometry_msgs/Pose[] demonstration_start_poses
uint32 skipped_move_count
Warning[] warnings
