# The Sawyer's driver, on ROS 1 Noetic. Mount a built Intera workspace at the path at which it was built,
# and name that path in INTERA_WORKSPACE.
FROM ros:noetic-ros-base

# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        python3-pip ros-noetic-control-msgs ros-noetic-cv-bridge ros-noetic-tf \
    && rm -rf /var/lib/apt/lists/*

COPY src/mir_sawyer /opt/mir_sawyer
RUN python3 -m pip install --no-cache-dir pip==24.3.1 \
    && python3 -m pip install --no-cache-dir /opt/mir_sawyer

ENTRYPOINT ["bash", "-c", "source \"$INTERA_WORKSPACE/devel/setup.bash\" && exec \"$@\"", "--"]
CMD ["mir-sawyer"]
