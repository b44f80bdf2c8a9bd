cmake_minimum_required(VERSION 3.20)
project(mir_interfaces)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)
find_package(trajectory_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  action/Imitate.action
  action/PlanImitation.action
  msg/Goals.msg
  msg/Move.msg
  msg/ObjectEstimates.msg
  msg/Obstacle.msg
  msg/Plan.msg
  msg/Support.msg
  msg/Warning.msg
  srv/ResetObjects.srv
  DEPENDENCIES geometry_msgs std_msgs trajectory_msgs
)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
