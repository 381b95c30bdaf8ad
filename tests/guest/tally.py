"""The `tally` command: one line for all the JUnit XML files in a folder."""

from pathlib import Path

from .junit import read_results


def tally(folder: Path) -> int:
    passed = failed = skipped = 0
    for path in sorted(folder.glob("*.xml")):
        results = read_results(path)
        passed += len(results.passed)
        failed += len(results.failed)
        skipped += len(results.skipped)
        for name in results.skipped:
            print(f"SKIPPED {path.name}: {name}")
        for name in results.failed:
            print(f"FAILED {path.name}: {name}")
    if skipped:
        print(f"{skipped} skipped, and not counted below. Those of OSCAL and OCSF need the "
              "published schemas: see docs/testing.md")
    if passed + failed == 0:
        print(f"no test ran, going by the XML files in {folder}")
    print(f"{passed} passed, {failed} failed")
    return 0 if passed > 0 and failed == 0 else 1
