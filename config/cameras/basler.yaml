# Two Basler cameras, by pylon-ros-camera. Start each in its own shell, with SIDE as front_left or front_right:
#   ros2 run pylon_ros2_camera_wrapper pylon_ros2_camera_wrapper --ros-args \
#     --params-file config/cameras/basler.yaml -r __ns:=/camera -r __node:=SIDE
# The driver publishes under its node's name, which gives MIR's default topics.
/camera/front_left:
  ros__parameters:
    device_user_id: front_left  # Set it in pylon Viewer.
    startup_user_set: Default  # Resets what an earlier program has left in the camera.
    camera_frame: front_left_optical_frame
    image_encoding: bayer_rggb8  # If unsupported, pylon may fall back to mono8: see `mir doctor`.
    frame_rate: 20.0
    exposure: 8000.0
/camera/front_right:
  ros__parameters:
    device_user_id: front_right
    startup_user_set: Default
    camera_frame: front_right_optical_frame
    image_encoding: bayer_rggb8
    frame_rate: 20.0
    exposure: 8000.0
