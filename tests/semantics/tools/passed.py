"""passed.py REPORT: lists the test cases that passed in a JUnit report, sorted."""
import sys
from xml.etree import ElementTree

NOT_PASSED = {"error", "failure", "output", "skipped"}  # "output" is an expected failure


def main(report: str) -> None:
    cases = ElementTree.parse(report).iter("testcase")
    passed = (case for case in cases if NOT_PASSED.isdisjoint(part.tag for part in case))
    print("\n".join(sorted({case.attrib["name"] for case in passed})))


if __name__ == "__main__":
    main(sys.argv[1])
