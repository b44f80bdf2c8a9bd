# The simulated cell:  docker compose -f docker/compose.yaml run --rm sim
# The real one:        docker compose -f docker/compose.yaml up driver cameras
#                      docker compose -f docker/compose.yaml run --rm cell mir doctor
# Recordings, runs and the cell file are kept in MIR_DATA. See docs/bring-up.md for the other variables.
name: mir

x-jazzy: &jazzy
  image: mir-jazzy
  build: {context: .., dockerfile: docker/jazzy.Dockerfile}
  environment:
    XDG_CONFIG_HOME: /data/.config
    ROS_AUTOMATIC_DISCOVERY_RANGE: LOCALHOST
  volumes:
    - ${MIR_DATA:-../runs/docker}:/data
  stdin_open: true
  tty: true

x-on-the-host: &on-the-host
  network_mode: host
  ipc: host
  profiles: [real]

services:
  sim:
    <<: *jazzy
    profiles: [sim]

  cell:
    <<: [*jazzy, *on-the-host]
    command: [ros2, launch, mir_tracking_agent, imitate.launch.py]

  cameras:
    <<: [*jazzy, *on-the-host]
    command: [ros2, launch, /opt/mir/config/cameras/usb_cam.launch.yaml]
    devices:
      - ${LEFT_CAMERA:-/dev/video0}:/dev/video0
      - ${RIGHT_CAMERA:-/dev/video2}:/dev/video2

  # It has no restart policy: find out why it exited before restarting it.
  driver:
    <<: *on-the-host
    image: mir-noetic
    build: {context: .., dockerfile: docker/noetic.Dockerfile}
    environment:
      INTERA_WORKSPACE: ${INTERA_WORKSPACE:-/opt/intera_ws}
      ROS_MASTER_URI: http://${SAWYER_HOSTNAME:-sawyer.local}:11311
      ROS_IP: ${ROS_IP:-}
    extra_hosts:
      - ${SAWYER_HOSTNAME:-sawyer.local}:${SAWYER_IP:-127.0.0.1}
    volumes:
      - type: bind
        source: ${INTERA_WORKSPACE:-/opt/intera_ws}
        target: ${INTERA_WORKSPACE:-/opt/intera_ws}
        read_only: true
    devices:
      - ${GRIPPER_PORT:-/dev/ttyUSB0}:/dev/ttyUSB0
