import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["BELAY_BUILD_DIR"])
VARIANTS = {
    "belay": {},
    "lz4-subfiles": {"BELAY_DISK_COMPRESSION": "lz4", "BELAY_DISK_SUBFILES": "2"},
    "hdf5": {"BELAY_DISK_FORMAT": "hdf5"},
}


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """What python_sample writes, by variant."""
    written = {}
    for variant, variables in VARIANTS.items():
        written[variant] = tmp_path_factory.mktemp(variant) / "my run: é"
        program = [BUILD / "test/bin/python_sample", written[variant]]
        command = [os.environ["BELAY_MPIEXEC"], "-n", "2", *program]
        subprocess.run(command, env=os.environ | variables, check=True, timeout=60)
    return written


@pytest.fixture(params=VARIANTS)
def folder(request, folders):
    return folders[request.param]


@pytest.fixture
def tool():
    def run(*words):
        command = [BUILD / "bin/belay", *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    return run
