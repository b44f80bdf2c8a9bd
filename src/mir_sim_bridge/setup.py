"""For colcon. pip installs every package at once, from the root's pyproject.toml."""

from setuptools import find_packages, setup

NAME = "mir_sim_bridge"

setup(
    name=NAME,
    version="0.1.0",
    packages=find_packages(),
    package_data={NAME: ["**/*"]},
    exclude_package_data={NAME: ["**/*.pyc"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
    ],
    entry_points={
        "console_scripts": [
            "sim_bridge = mir_sim_bridge.nodes.sim_bridge:main",
            "sim_cell = mir_sim_bridge.nodes.sim_cell:main",
            "sim_demonstrator = mir_sim_bridge.nodes.sim_demonstrator:main",
        ]
    },
)
