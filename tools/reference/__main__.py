from programs import ROOT

from . import commands, python

for name, module in (("commands.md", commands), ("python.md", python)):
    (ROOT / "docs" / "reference" / name).write_text(module.page(), encoding="utf-8")
    print(f"wrote docs/reference/{name}")
