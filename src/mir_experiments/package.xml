<?xml version="1.0"?>
<package format="3">
  <name>mir_experiments</name>
  <version>0.1.0</version>
  <description>Evaluation, benchmarks and the demo.</description>
  <maintainer email="mir@example.org">The MIR project</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>mir_cell</exec_depend>
  <exec_depend>mir_demo_capture</exec_depend>
  <exec_depend>mir_perception</exec_depend>
  <exec_depend>mir_sim_bridge</exec_depend>
  <exec_depend>mir_tracking_agent</exec_depend>
  <exec_depend>mir_utils</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
