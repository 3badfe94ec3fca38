import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from freeze import unpack_release

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/stored.tar.xz"))


@pytest.fixture(scope="session", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    """The folder that `tools/dev.py freeze` wrote for a release."""
    return request.param


@pytest.fixture
def frozen(release, site):
    """What that release stored, unpacked as the site's own."""
    for name, folder in (("stored", site.path), ("firmware", site.path / "firmware")):
        folder.mkdir(exist_ok=True)
        subprocess.run(["tar", "xf", release / f"{name}.tar.xz"], cwd=folder, check=True)
    return SimpleNamespace(**json.loads((site.path / "expected.json").read_text()))


@pytest.fixture(scope="session")
def older(release, tmp_path_factory):
    """The environment in which `grainwire` is that release."""
    try:
        return unpack_release(release.name, tmp_path_factory.mktemp("release"))
    except subprocess.CalledProcessError:
        pytest.skip(f"the commit {release.name} is not in this checkout's history")
