"""Builds libbelay with CMake and puts it into the Python package.

BELAY_BUILD_DIR names a build folder that is already configured, for example with another MPI.
"""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent.resolve()
WORK = ROOT / "build-pip"


class BuildWithLibrary(build_py):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        build = Path(os.environ.get("BELAY_BUILD_DIR", WORK / "cmake"))
        if not (build / "CMakeCache.txt").exists():
            parts = ("BUILD_APPS", "BUILD_TESTS", "BUILD_BENCH", "FORTRAN", "CUDA")
            options = [f"-DBELAY_{part}=OFF" for part in parts]
            subprocess.run(["cmake", "-S", str(ROOT), "-B", str(build), *options], check=True)
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        subprocess.run(["cmake", "--build", str(build), jobs, "--target", "belay"], check=True)
        with tempfile.TemporaryDirectory() as prefix:
            install = ["cmake", "--install", str(build), "--component", "library"]
            subprocess.run(install, env=os.environ | {"DESTDIR": prefix}, check=True)
            shutil.copy(next(Path(prefix).rglob("libbelay.so")), Path(self.build_lib) / "belay")


class BinaryDistribution(Distribution):  # type: ignore[misc]
    def has_ext_modules(self) -> bool:
        return True


WORK.mkdir(exist_ok=True)
setup(
    version=re.findall(r"project\(belay VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0],
    cmdclass={"build_py": BuildWithLibrary},
    distclass=BinaryDistribution,
    options={"build": {"build_base": str(WORK)}, "egg_info": {"egg_base": WORK.name}},
)
