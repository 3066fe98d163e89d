"""Print the lines of Python in each package: the engine's, and then the research code's."""

from collections import Counter
from pathlib import Path

RESEARCH = "tasks", "models", "nn", "search"
PACKAGE = Path(__file__).resolve().parents[1] / "src" / "seqlab"


def main() -> None:
    lines: Counter[str] = Counter()
    for path in PACKAGE.rglob("*.py"):
        first, *inner = path.relative_to(PACKAGE).parts
        lines[first if inner else "(top level)"] += len(path.read_bytes().splitlines())
    for title, is_research in ("engine", False), ("research code", True):
        part = {name: x for name, x in lines.most_common() if (name in RESEARCH) == is_research}
        print(f"{sum(part.values()):7,}  {title}")
        for name, count in part.items():
            print(f"{count:7,}    {name}")
    print(f"{lines.total():7,}  all")


if __name__ == "__main__":
    main()
