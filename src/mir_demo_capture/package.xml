<?xml version="1.0"?>
<package format="3">
  <name>mir_demo_capture</name>
  <version>0.1.0</version>
  <description>Recording, reading and replaying demonstrations.</description>
  <maintainer email="mir@example.org">The MIR project</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>mir_cell</exec_depend>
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
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <!-- record.launch.py starts its arm node. It depends on this package, so exec_depend would be a cycle. -->
  <doc_depend>mir_hardware</doc_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
