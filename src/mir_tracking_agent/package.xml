<?xml version="1.0"?>
<package format="3">
  <name>mir_tracking_agent</name>
  <version>0.1.0</version>
  <description>Goals, trackers, the executor and reports.</description>
  <maintainer email="mir@example.org">The MIR project</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>mir_cell</exec_depend>
  <exec_depend>mir_demo_capture</exec_depend>
  <exec_depend>mir_interfaces</exec_depend>
  <exec_depend>mir_perception</exec_depend>
  <exec_depend>mir_ros</exec_depend>
  <exec_depend>mir_sim_bridge</exec_depend>
  <exec_depend>mir_utils</exec_depend>
  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>mir_hardware</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
