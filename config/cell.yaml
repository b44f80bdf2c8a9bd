# The canonical cell. Every key is optional, and these are the defaults. See docs/cell-file.md.
# Lengths are in metres and angles in radians; positions are in the Sawyer's `base` frame.
format: 1

cameras:
  front_left:
    topic: /camera/front_left/image_raw
    # `mir calibrate` fills this in. It overrides the calibration that a bag carries.
    # calibration:
    #   width: 640
    #   height: 480
    #   focal_px: [760.0, 760.0]
    #   centre_px: [319.5, 239.5]
    #   distortion: [0.0, 0.0, 0.0, 0.0, 0.0]
    #   position_m: [0.973, -0.375, 0.299]
    #   quaternion_xyzw: [0.783, 0.329, -0.196, -0.489]
  front_right:
    topic: /camera/front_right/image_raw

basket:
  position_m: [0.6, 0.0, 0.0483]  # The middle of the floor, at the height at which objects rest.
  yaw_rad: 0.0
  floor_m: [0.237, 0.237]
  wall_slope_rad: 0.445  # Zero for a flat table.
  wall_length_m: 0.37

tool:
  pinch_offset_m: 0.2012  # From the flange to the point between the fingertips.
  yaw_rad: 0.0  # Of the gripper about the flange's z axis. It depends on the adapter; `mir calibrate` measures it.

objects: objects.yaml

obstacles:
  # - {position_m: [0.6, 0.0, 0.1], size_m: [0.02, 0.1, 0.1], yaw_rad: 0.0}

limits:
  pinch_speed_m_s: 0.25
  contact_force_n: 50.0

robot:
  calibrated: false  # `mir calibrate` sets it. The arm moves under no other file.
  address: 127.0.0.1:5591
  # key: sawyer.key
  grip_force_n: 40.0
  # workspace: {low_m: [0.25, -0.45, 0.04], high_m: [0.95, 0.45, 0.65]}
