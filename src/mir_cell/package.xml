<?xml version="1.0"?>
<package format="3">
  <name>mir_cell</name>
  <version>0.1.0</version>
  <description>Cameras, objects, scenes, trajectories and the cell file.</description>
  <maintainer email="mir@example.org">The MIR project</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>mir_utils</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
