rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data:
    mir_cell: '{"basket":{"position_m":[0.6,0.0,0.0483],"yaw_rad":0.0,"floor_m":[0.237,0.237],"wall_slope_rad":0.445,"wall_length_m":0.37},"tool":{"pinch_offset_m":0.21},"obstacles":[{"position_m":[0.2,0.6,0.1],"size_m":[0.1,0.1,0.2],"yaw_rad":0.0}],"limits":{"pinch_speed_m_s":0.2,"contact_force_n":50.0}}'
    mir_format: '1'
    mir_manipulator: hand
    mir_simulated: 'true'
  duration:
    nanoseconds: 5200000000
  files:
  - duration:
      nanoseconds: 5200000000
    message_count: 57
    path: stack_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1800000000000000000
  message_count: 57
  relative_file_paths:
  - stack_0.mcap
  starting_time:
    nanoseconds_since_epoch: 1800000000000000000
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 1
    topic_metadata:
      name: /tf_static
      offered_qos_profiles: "- history: 1\n  depth: 1\n  reliability: 1\n  durability:\
        \ 1\n  deadline: {sec: 9223372036, nsec: 854775807}\n  lifespan: {sec: 9223372036,\
        \ nsec: 854775807}\n  liveliness: 1\n  liveliness_lease_duration: {sec: 9223372036,\
        \ nsec: 854775807}\n  avoid_ros_namespace_conventions: false\n"
      serialization_format: cdr
      type: tf2_msgs/msg/TFMessage
  - message_count: 1
    topic_metadata:
      name: /camera/front_left/camera_info
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/CameraInfo
  - message_count: 1
    topic_metadata:
      name: /camera/front_right/camera_info
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/CameraInfo
  - message_count: 27
    topic_metadata:
      name: /camera/front_left/image_raw/compressed
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/CompressedImage
  - message_count: 27
    topic_metadata:
      name: /camera/front_right/image_raw/compressed
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/CompressedImage
  version: 5
