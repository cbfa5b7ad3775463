"""Install the four top-level folders as `memtoll.*`.

Subpackages are found rather than listed, because setuptools silently leaves out one that a list misses.
"""

from setuptools import find_packages, setup

FOLDERS = ["proxy", "sql", "analyzer", "harness"]

setup(
    package_dir={f"memtoll.{folder}": folder for folder in FOLDERS},
    packages=[f"memtoll.{name}" for name in find_packages() if name.split(".")[0] in FOLDERS],
)
