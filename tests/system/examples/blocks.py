"""blocks.py PAGE SHARED SCRATCH: prints the commands of a Markdown page as one script.

A Python block that starts with its file's name is saved under that name.
"""
import re
import sys
from pathlib import Path


def commands(page: str) -> str:
    script = ""
    for kind, text in re.findall(r"^```(\w+)\n(.*?)^```", page, re.M | re.S):
        if kind == "python":
            Path(text.split()[1]).write_text(text)
        elif kind == "console":
            script += "".join(re.findall(r"^\$ (.*\n)", text, re.M))
        elif kind == "sh" and not text.startswith("# untried"):
            script += text
    return script


if __name__ == "__main__":
    places = {"/shared": sys.argv[2], "/scratch": sys.argv[3]}
    written = Path(sys.argv[1]).read_text()
    placed = re.sub(r"/(shared|scratch)\b", lambda found: places[found[0]], written)
    print(commands(placed), end="")
