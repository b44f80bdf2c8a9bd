<?xml version="1.0"?>
<package format="3">
  <name>mir_utils</name>
  <version>0.1.0</version>
  <description>Errors, atomic file output, YAML input, HTML pages and process pools.</description>
  <maintainer email="mir@example.org">The MIR project</maintainer>
  <license>Apache-2.0</license>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
