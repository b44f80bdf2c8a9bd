<?xml version="1.0"?>
<package format="3">
  <name>mir_ros</name>
  <version>0.1.0</version>
  <description>The base node, message conversions and launch helpers that all nodes share.</description>
  <maintainer email="mir@example.org">The MIR project</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>mir_cell</exec_depend>
  <exec_depend>mir_utils</exec_depend>
  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>trajectory_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
