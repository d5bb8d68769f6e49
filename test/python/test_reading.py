import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import belay
import numpy as np
import pytest

ROWS = np.arange(120_000.0).reshape(-1, 3)
FINE = np.ma.masked_all((2, 16, 24))
FINE[:, 4:10, 8:16] = np.arange(768.0).reshape(2, 16, 24)[:, 4:10, 8:16]
WHOLE = {
    "état/rows": ROWS,
    "level0/u": np.arange(192.0).reshape(2, 8, 12),
    "level1/u": FINE,
    "fortran": np.arange(80.0).reshape(2, 4, 5, 2),
}


def test_lists_and_reads_every_kind_of_name(folder):
    with belay.open(folder) as file:
        assert (file.step, file.time, file.ranks, file.failed, file.fault) == (
            1,
            2.5,
            2,
            False,
            None,
        )
        assert len(file) == 10 and "level0/u" in file and "level0/u/data" not in file
        assert file.stored["time"].attributes == {"unit": "µs", "n": 3, "box": [1.0, 2.0]}
        assert file["tracers"]["id"].tolist() == [0, 1] and file["tracers"]["x"][1, 1] == 2
        assert file["waves", 0] == 1 + 2j and file["empty"].shape == (0,)
        assert file["note"].tobytes() == b"hi"
        assert file.patches("patches") == {6: (2, 4), 7: (2, 3)}
        assert file["patches", 6].sum() == file["patches"][6][1, 2] == file["patches", 6, 1, 2] == 6
        assert file.boxes("fortran")[1] == ((1, 0, 0), (1, 4, 5))
        assert file.stored["fortran"].first_cell == (-3, 1, 1)
    with pytest.raises(ValueError, match="closed"):
        file["time"]


def random_part(choices, extent):
    if choices.random() < 0.25:
        return choices.randrange(-extent, extent)
    ends = [choices.choice([None, choices.randint(-extent - 1, extent + 1)]) for _ in range(2)]
    return slice(*ends, choices.choice([None, None, 2, -1, -3]))


@pytest.mark.parametrize("name", WHOLE)
def test_any_slice_is_what_numpy_gives(folder, name):
    file, whole, choices = belay.open(folder), WHOLE[name], random.Random(1)
    indices = [(), (..., 1)]
    for _ in range(150):
        indices.append(tuple(random_part(choices, n) for n in whole.shape[: choices.randint(1, 4)]))
    for index in indices:
        found, expected = file[(name, *index)], whole[index]
        assert np.array_equal(np.ma.getmaskarray(found), np.ma.getmaskarray(expected)), index
        assert np.array_equal(np.ma.filled(found, 0), np.ma.filled(expected, 0)), index


def test_mistakes_are_named(folders, tmp_path):
    file = belay.open(folders["belay"])
    for index, error in [("u", KeyError), (("time", 1), IndexError), (("time", 0, 0), IndexError)]:
        with pytest.raises(error):
            file[index]
    with pytest.raises(TypeError, match="numbers and slices"):
        file["tracers", np.array([0])]
    with pytest.raises(belay.Error, match="no checkpoint in this folder"):
        belay.open(tmp_path)
    with pytest.raises(belay.Error, match="conftest.py"):
        belay.open(Path(__file__).with_name("conftest.py"))


@pytest.mark.parametrize("variant", ["belay", "hdf5"])
def test_damage_is_named_and_spoils_only_the_slices_that_need_it(folders, tmp_path, variant):
    path = Path(shutil.copy(belay.open(folders[variant]).path, tmp_path))
    path.write_bytes(path.read_bytes().replace(ROWS[30_000].tobytes(), bytes(24)))
    file = belay.open(path)
    assert np.array_equal(file["état/rows", :20_000], ROWS[:20_000])
    with pytest.raises(belay.DamagedError, match="état/rows.*does not match its checksum"):
        file["état/rows"]


def test_reads_genericio():
    if "BELAY_REFERENCE_DATA" not in os.environ:
        pytest.skip("BELAY_REFERENCE_DATA is not set")
    folder = Path(os.environ["BELAY_REFERENCE_DATA"]) / "genericio"
    plain, packed = belay.open(folder / "r4_part.gio"), belay.open(folder / "r4_part_blosc.gio")
    assert len(plain) > 3 and all(np.array_equal(plain[name], packed[name]) for name in plain)


@pytest.mark.parametrize(
    "imports",
    ["import belay, h5py; from mpi4py import MPI", "from mpi4py import MPI; import h5py, belay"],
)
def test_works_in_one_process_with_h5py_and_mpi4py(folders, imports):
    pytest.importorskip("h5py")
    pytest.importorskip("mpi4py")
    check = (
        "import sys; file = belay.open(sys.argv[1]);"
        "assert (h5py.File(file.path)['level0/u'][()] == file['level0/u']).all();"
        "assert MPI.COMM_WORLD.allreduce(1) == 1"
    )
    command = [sys.executable, "-B", "-c", f"{imports}; {check}", folders["hdf5"]]
    subprocess.run(command, check=True, timeout=60)
