# MIR on ROS 2 Jazzy. Build it from the repository's root.
FROM ros:jazzy-ros-base
SHELL ["/bin/bash", "-o", "pipefail", "-c"]

# Ubuntu and ROS drop superseded versions, so pins would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        libegl1 libgl1 libgl1-mesa-dri python3-venv ros-jazzy-usb-cam v4l-utils \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/mir
COPY . .
# hadolint ignore=SC1091
RUN source /opt/ros/jazzy/setup.bash && scripts/setup.sh && .venv/bin/python -m colcon build

ENV PATH=/opt/mir/.venv/bin:$PATH
WORKDIR /data
ENTRYPOINT ["bash", "-c", "source /opt/mir/install/setup.bash && exec \"$@\"", "--"]
CMD ["ros2", "launch", "mir_tracking_agent", "imitate.launch.py", "cell:=sim"]
