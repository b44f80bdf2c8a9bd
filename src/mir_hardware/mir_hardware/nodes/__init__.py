"""ROS 2 nodes. Unlike the rest of the package, these modules need rclpy."""
