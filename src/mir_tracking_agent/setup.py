"""For colcon. pip installs every package at once, from the root's pyproject.toml."""

from setuptools import find_packages, setup

NAME = "mir_tracking_agent"

setup(
    name=NAME,
    version="0.1.0",
    packages=find_packages(),
    package_data={NAME: ["**/*"]},
    exclude_package_data={NAME: ["**/*.pyc"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", ["launch/imitate.launch.py"]),
    ],
    entry_points={
        "console_scripts": ["executor = mir_tracking_agent.nodes.executor:main"],
        "mir.trackers": [
            "embedding = mir_tracking_agent.trackers.embedding.tracker:EmbeddingTracker",
            "gsp = mir_tracking_agent.trackers.gsp.tracker:GspTracker",
            "gsp-inverse = mir_tracking_agent.trackers.gsp.tracker:InverseModelTracker",
            "mpo = mir_tracking_agent.trackers.mpo.tracker:MpoTracker",
            "mpo-warm = mir_tracking_agent.trackers.mpo.tracker:WarmMpoTracker",
            "sampling = mir_tracking_agent.trackers.sampling.tracker:SamplingTracker",
        ],
    },
)
