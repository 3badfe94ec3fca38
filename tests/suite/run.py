"""The firmware suite. It runs unchanged on every interpreter: `run.py VECTORS_FOLDER [MODULE]`."""

import gc
import sys

MODULES = ("encoder", "streams", "hashing", "ccm", "node", "slow_hashing", "spool", "parsers")
MODULES += ("orders", "limits")


def main(vectors, modules=MODULES):
    import rig

    rig.VECTORS = vectors
    passed = failed = 0
    for module_name in modules:
        module = __import__("check_" + module_name)
        for name in sorted(dir(module)):
            if name.startswith("check_"):
                gc.collect()
                try:
                    getattr(module, name)()
                    passed += 1
                except Exception as error:
                    failed += 1
                    print("FAILED", module_name, name)
                    rig.print_exception(error)
    print("suite:", passed, "ok,", failed, "not ok")
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:] or MODULES))
