"""Print the lines of Python in each package: the engine's, and then the research code's.

Then print how many names each family of tasks imports from the engine.
"""

import ast
from collections import Counter
from pathlib import Path

RESEARCH = "tasks", "models", "nn", "search"
PACKAGE = Path(__file__).resolve().parents[1] / "src" / "seqlab"


def engine_names(paths: list[Path]) -> dict[str, tuple[str, bool]]:
    """By name: its module, and whether these files use it anywhere but in a type hint."""
    found: dict[str, tuple[str, bool]] = {}
    for path in paths:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        hints = (getattr(x, key, None) for x in nodes for key in ("annotation", "returns"))
        in_hints = {x for hint in hints if hint for x in ast.walk(hint)}
        used = {x.id for x in nodes if isinstance(x, ast.Name) and x not in in_hints}
        for node in nodes:
            if isinstance(node, ast.ImportFrom):
                top, package, *_ = f"{node.module}.".split(".")
                for name in (
                    x.name for x in node.names if top == "seqlab" and package not in RESEARCH
                ):
                    was_used = found.get(name, ("", False))[1]
                    found[name] = str(node.module), was_used or name in used
    return found


def families() -> dict[str, list[Path]]:
    folders = sorted(x.parent for x in PACKAGE.glob("tasks/*/__init__.py"))
    return {folder.name: sorted(folder.glob("*.py")) for folder in folders}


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

    print("\nNames from the engine in each family's folder: used, and with those in type hints")
    for family, paths in families().items():
        names = engine_names(paths)
        print(f"{sum(is_used for _, is_used in names.values()):7}{len(names):5}    {family}")


if __name__ == "__main__":
    main()
