import json
import shutil

import belay
import numpy as np
import pytest


def failed_state(folder):
    return belay.open(next(path for path in folder.glob("failed-*") if path.is_file()))


def test_a_failed_state_records_its_fault(folder, tool):
    file = failed_state(folder)
    assert file.failed and "level1/u" in file.fault
    assert file.attributes["fault_cell"] == [5, 13] and file.attributes["fault_component"] == "rho"
    assert np.isnan(file["level1/u", 0, 5, 13])
    assert f"fault: {file.fault}" in tool("show", file.path).stdout


def test_yt_shows_where_it_broke(folders, tmp_path):
    yt = pytest.importorskip("yt")
    dataset = failed_state(folders["belay"]).to_yt()
    assert dataset.max_level == 1 and dataset.current_time == 2.5
    assert dataset.domain_right_edge.d[:2].tolist() == [6, 3]
    cells = dataset.all_data()
    broken = cells["stream", "not_finite"] > 0
    assert [cells["index", axis][broken].d.tolist() for axis in "xy"] == [[3.375], [0.375]]
    assert dataset.point([0.75, 0.25, 0.5])["stream", "E"] == 96 + 2 * 12 + 1
    plot = yt.SlicePlot(dataset, "z", ("stream", "rho"))
    assert np.isnan(plot.frb["stream", "rho"]).any()
    assert plot.save(str(tmp_path / "slice.png"))
    with pytest.raises(ValueError, match="fortran is no field"):
        failed_state(folders["belay"]).to_yt(["fortran"])


@pytest.fixture
def copy(folders, tmp_path):
    return shutil.copy(belay.open(folders["hdf5"]).path, tmp_path)


@pytest.mark.parametrize("out", ["new.belay", "new.h5"])
def test_an_edit_is_accepted_only_when_asked_and_is_listed(copy, tmp_path, tool, out):
    with pytest.importorskip("h5py").File(copy, "r+") as file:
        file["état/rows"][30_000, 1] = -1
        file["level0/u"][1, 2, 3] = -2
    assert tool("convert", copy, tmp_path / out).returncode == 1
    edits = json.loads(tool("convert", copy, tmp_path / out, "--accept-edits", "--json").stdout)
    assert [edit["array"] for edit in edits["edits"]] == ["level0/u", "état/rows"]
    assert edits["edits"][1]["where"] == "within rows 28192 to 30922"
    assert tool("verify", tmp_path / out).returncode == 0
    new = belay.open(tmp_path / out)
    assert (new["état/rows", 30_000, 1], new["level0/u", 1, 2, 3]) == (-1, -2)
    assert new.attributes["edited"] == "level0/u, état/rows"


def test_only_values_of_hdf5_files_can_be_edited(copy, folders, tmp_path, tool):
    def accept(path):
        return tool("convert", path, tmp_path / "new.belay", "--accept-edits", "--force")

    assert "no value was changed" in accept(copy).stdout
    assert "edited" not in belay.open(tmp_path / "new.belay").attributes
    assert "only an HDF5 checkpoint" in accept(folders["belay"]).stderr
    h5py = pytest.importorskip("h5py")
    with h5py.File(copy, "r+") as file:
        file["patches/table"][0] = file["patches/table"][1]
    assert "not tables" in accept(copy).stderr
    with h5py.File(copy, "r+") as file:
        del file["empty"], file["time"]
    assert "more than values" in accept(copy).stderr
