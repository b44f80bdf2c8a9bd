"""For colcon. pip installs every package at once, from the root's pyproject.toml."""

from setuptools import find_packages, setup

NAME = "mir_utils"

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
)
