# A verified plan: mir_sim_bridge.plan.Plan.

# right_j0 to right_j6 and `gripper`, every 0.05 s.
trajectory_msgs/JointTrajectory trajectory
# The objects' simulated poses: for each waypoint, one for each object.
geometry_msgs/Pose[] poses
# For each move, the waypoint at which it ends, and the one at which it has gripped (-1 for a push).
int32[] move_end_indices
int32[] grasp_indices
float64 success_rate
uint32 attempts
Warning[] warnings

# The learning curve, of a tracker that learns.
float64[] curve_seconds
int64[] curve_steps
int32[] curve_reached
int32[] curve_goals
