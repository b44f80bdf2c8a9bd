"""Reading and writing rosbag2 storage."""
