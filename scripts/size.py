"""Print the lines of Python by layer, and the words of the manual.

Then print how many names each family of tasks imports from the engine.
"""

import ast
import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "src" / "seqlab"
LAYERS = {
    "core": ["cli", "runs", "training", "weights", "settings", "outputs", "(top level)"],
    "comparison": ["reports", "study", "scaffold"],
    "text layer": ["task_runs", "interop", "predictors", "data", "readers"],
    "research code": ["tasks", "models", "nn", "search"],
}
RESEARCH = LAYERS["research code"]
LONGEST_LINE = 160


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


def pages() -> list[Path]:
    return [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]


def long_lines(page: Path) -> list[str]:
    """Of prose: outside code blocks and tables, and without the links' addresses."""
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)
    lines = re.sub(r"\]\([^)]*\)", "]", prose).splitlines()
    return [line for line in lines if len(line) > LONGEST_LINE and not line.startswith("|")]


def main() -> None:
    lines: Counter[str] = Counter()
    for path in PACKAGE.rglob("*.py"):
        first, *inner = path.relative_to(PACKAGE).parts
        lines[first if inner else "(top level)"] += len(path.read_bytes().splitlines())
    for layer, packages in LAYERS.items():
        print(f"{sum(lines[name] for name in packages):7,}  {layer}")
        for name in packages:
            print(f"{lines[name]:7,}    {name}")
    print(f"{lines.total():7,}  all")

    words = sum(len(page.read_text("utf-8").split()) for page in pages())
    too_long = sum(len(long_lines(page)) for page in pages())
    print(f"\n{words:7,}  words in the manual, on {len(pages())} pages")
    print(f"{too_long:7,}  lines of prose with over {LONGEST_LINE} characters")

    print("\nNames from the engine in each family's folder: used, and with those in type hints")
    for family, paths in families().items():
        names = engine_names(paths)
        print(f"{sum(is_used for _, is_used in names.values()):7}{len(names):5}    {family}")


if __name__ == "__main__":
    main()
