import os
import sys

import pytest

from support.manual import Page
from support.needs import ROOT


@pytest.fixture
def manual(site, monkeypatch):
    """Opens a page, for a reader whose terminal is in the site's folder."""
    monkeypatch.chdir(site.path)
    monkeypatch.setenv("GRAINWIRE_DATA", str(site.data))
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    return lambda name: Page(ROOT / name, site)
