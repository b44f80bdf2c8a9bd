# Two USB cameras on MIR's default topics:
#   ros2 launch config/cameras/usb_cam.launch.yaml left:=/dev/v4l/by-path/LEFT right:=/dev/v4l/by-path/RIGHT
# The defaults, /dev/videoN, can swap at each boot.
launch:
  - arg: {name: left, default: /dev/video0}
  - arg: {name: right, default: /dev/video2}
  - node:
      pkg: usb_cam
      exec: usb_cam_node_exe
      namespace: camera/front_left
      param:
        - from: $(dirname)/usb_cam.yaml
        - {name: video_device, value: "$(command '$(dirname)/prepare_usb_cam.sh $(var left)' warn)"}
        - {name: frame_id, value: front_left_optical_frame}
  - node:
      pkg: usb_cam
      exec: usb_cam_node_exe
      namespace: camera/front_right
      param:
        - from: $(dirname)/usb_cam.yaml
        - {name: video_device, value: "$(command '$(dirname)/prepare_usb_cam.sh $(var right)' warn)"}
        - {name: frame_id, value: front_right_optical_frame}
