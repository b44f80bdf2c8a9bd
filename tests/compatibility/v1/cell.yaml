format: 1
cameras:
  front_left:
    topic: /camera/front_left/image_raw
    calibration:
      width: 128
      height: 128
      focal_px: [202.9820673512456, 202.9820673512456]
      centre_px: [63.5, 63.5]
      distortion: []
      position_m: [0.9640298226031454, -0.3661173790536278, 0.29387673053074187]
      quaternion_xyzw: [0.7874182391993325, 0.32983766371145906, -0.20184762250420324, -0.4800387166291798]
  front_right:
    topic: /camera/front_right/image_raw
    calibration:
      width: 128
      height: 128
      focal_px: [202.9820673512456, 202.9820673512456]
      centre_px: [63.5, 63.5]
      distortion: []
      position_m: [0.9811104316461209, 0.3836943725649986, 0.28079043340972204]
      quaternion_xyzw: [0.32544744027755085, 0.7775993269358319, -0.49626220709706353, -0.20771873332196691]
basket:
  position_m: [0.6, 0.0, 0.0483]
  yaw_rad: 0.0
  floor_m: [0.237, 0.237]
  wall_slope_rad: 0.445
  wall_length_m: 0.37
tool: {pinch_offset_m: 0.21}
objects: objects.yaml
obstacles:
- position_m: [0.2, 0.6, 0.1]
  size_m: [0.1, 0.1, 0.2]
  yaw_rad: 0.0
limits: {pinch_speed_m_s: 0.2, contact_force_n: 50.0}
robot: {calibrated: false, address: '127.0.0.1:5591', grip_force_n: 40.0}
