import pytest

from grainwire import to_arrow
from support.commands import refuse, rows, succeed


@pytest.mark.parametrize("ending", ["csv", "jsonl", "mg"])
def test_an_export_holds_the_whole_fleet(fleet, north, south, tmp_path, ending):
    log = tmp_path / "log.csv"
    log.write_text("time,t\n2024-02-13,-1\n")
    north.count(0, 3)
    south.count(0, 2)
    succeed(north.folder.path, "import", log)
    north.sync()
    south.sync()
    assert "on a gateway" in refuse(fleet.url, "import", log)
    succeed(fleet.url, "export", tmp_path / f"all.{ending}")
    succeed(tmp_path / "copy", "import", tmp_path / f"all.{ending}")
    assert sorted(row.value for row in rows(tmp_path / "copy")) == ["-1", "0", "0", "1", "1", "2"]
    assert to_arrow(fleet.url, device="imported")["value"].to_pylist() == [-1]
