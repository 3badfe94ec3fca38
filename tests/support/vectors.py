import json

from .needs import ROOT


def vectors(name):
    return json.loads((ROOT / "shared_vectors" / f"{name}.json").read_bytes())


def by_name(case):
    return case["name"]
