"""Copy modules into a thin project, under its package's name and with their configs."""

import ast
import re
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from seqlab.errors import InputError
from seqlab.scaffold.files import Files, format_code, our_files, sort_imports, write_files
from seqlab.settings.copies import MARK

RESEARCH = "models/", "tasks/", "nn/", "predictors/", "search/"
# interop/ imports models only to read their sizes and names.
NOT_ENGINE = *RESEARCH, "interop/"


def copy_modules(folder: Path, name: str, wanted: Collection[str]) -> list[str]:
    """`wanted` are paths such as models/t5. Returns the files that were written or changed."""
    ours, package = our_files(), folder / "src" / name
    sources = _sources(ours)
    modules = _with_subclasses([_module_named(x, sources) for x in wanted], sources)
    for module in modules[: len(wanted)]:
        if (package / f"{module}.py").exists():
            raise InputError(f"The project has {module}.py already, and nothing is overwritten.")
    modules = [x for x in modules if not (package / f"{x}.py").exists()]

    new: dict[PurePosixPath, str] = _configs_of(modules, ours)
    for module in modules:
        path = PurePosixPath("src", name, f"{module}.py")
        new[path] = _marked(sources[module], module)
        new[path.with_name("__init__.py")] = f'"""The {path.parent.name} of {name}."""\n'
    existing = _project_files(folder)
    files = new | existing  # a config that the project has already stays
    _check_effect(modules, sources, files.values())

    copies = [*modules, *(x for x in sources if _is_copy(package / f"{x}.py"))]
    # In the user's own files, only the new modules are renamed.
    files = {x: _renamed(y, modules if x in existing else copies, name) for x, y in files.items()}
    changed: Files = {path: text for path, text in files.items() if existing.get(path) != text}
    write_files(folder, changed)
    code = {path for path in changed if path.suffix == ".py"}
    format_code(folder, code - existing.keys())
    sort_imports(folder, code & existing.keys())
    return sorted(map(str, changed))


def _sources(ours: Files) -> dict[str, str]:
    """Each of our modules' text, under a name such as models/t5."""
    found = {re.fullmatch(r"src/seqlab/(.*)\.py", str(path)): x for path, x in ours.items()}
    return {match[1]: str(text) for match, text in found.items() if match}


def _module_named(typed: str, sources: dict[str, str]) -> str:
    """Also takes src/seqlab/models/t5.py and seqlab.models.t5."""
    module = typed.removesuffix(".py").replace(".", "/").removeprefix("src/")
    module = module.removeprefix("seqlab/")
    known = [x for x in sources if x.startswith(RESEARCH) and not x.endswith("__init__")]
    copyable = [x for x in known if x.count("/") == 1 and not _engine_imports(x, sources)]
    if module in sources and module not in copyable:
        raise InputError(
            f"The engine imports {module}, so a copy would have no effect: subclass what you need "
            "and name the subclass in a config, or make a full copy, without --thin."
        )
    if module not in copyable:
        raise InputError(f"There is no module {typed}: choose from {', '.join(copyable)}.")
    return module


def _engine_imports(module: str, sources: dict[str, str]) -> bool:
    return any(not x.startswith(NOT_ENGINE) for x in _importers(module, sources))


def _importers(module: str, sources: dict[str, str]) -> list[str]:
    return [name for name, text in sources.items() if f"from {_dotted(module)} import" in text]


def _with_subclasses(modules: list[str], sources: dict[str, str]) -> list[str]:
    """A model comes with those that extend it, or an edit to an encoder would miss its tagger."""
    models = [x for x in modules if x.startswith("models/")]
    extending = (x for model in models for x in _importers(model, sources))
    return list(dict.fromkeys([*modules, *(x for x in extending if x.startswith("models/"))]))


def _configs_of(modules: list[str], ours: Files) -> dict[PurePosixPath, str]:
    """Those that name the modules, the parts that those include, and their experiments."""
    configs = {x: str(y) for x, y in ours.items() if x.parts[0] == "configs"}
    found = {x: y for x, y in configs.items() if any(_uses(y, module) for module in modules)}
    for path, text in list(found.items()):
        for part in re.findall(r"^  - (parts/\w+)", text, re.MULTILINE):
            found[path.parent / f"{part}.yaml"] = configs[path.parent / f"{part}.yaml"]
    entries = [f"  - override /model: {x.stem}" for x in found if x.parent.name == "model"]
    for path, text in sorted(configs.items()):  # so a recipe comes before those that extend it
        if path.parent.name == "experiment" and {*entries} & {*text.splitlines()}:
            found[path] = text
            entries.append(f"  - {path.stem}")
    return found


def _project_files(folder: Path) -> dict[PurePosixPath, str]:
    paths = [*folder.glob("src/**/*.py"), *folder.glob("configs/**/*.yaml")]
    return {PurePosixPath(*x.relative_to(folder).parts): x.read_bytes().decode() for x in paths}


def _check_effect(modules: list[str], sources: dict[str, str], texts: Collection[str]) -> None:
    """A copy that nothing names or imports could be edited without changing any run."""
    for module in modules:
        if not any(_uses(text, module) for text in texts):
            users = " or ".join(x for x in _importers(module, sources) if x.startswith(RESEARCH))
            raise InputError(
                f"Nothing in the project uses {module}, so a copy would have no effect: "
                f"copy it together with a module that imports it, such as {users}."
            )


def _marked(source: str, module: str) -> str:
    """With the line that names the original."""
    tree, lines = ast.parse(source), source.splitlines(keepends=True)
    imports = [x for x in tree.body if isinstance(x, ast.Import | ast.ImportFrom)]
    reason = "# This line makes seqlab's checkpoints and hub weights load into this copy."
    lines.insert(imports[-1].end_lineno or 0, f'\n{reason}\n{MARK} = "{_dotted(module)}"\n')
    return "".join(lines)


def _is_copy(file: Path) -> bool:
    return file.is_file() and MARK in file.read_text("utf-8")


def _uses(text: str, module: str) -> bool:
    return bool(_references([module]).search(text))


def _renamed(text: str, modules: Iterable[str], name: str) -> str:
    return _references(modules).sub(rf"\1{name}", text)


def _references(modules: Iterable[str]) -> re.Pattern[str]:
    """Matches the word seqlab in an import of one of the modules, or in a `_target_`."""
    paths = "|".join(re.escape(_dotted(x).removeprefix("seqlab")) for x in modules)
    return re.compile(rf"""(\bfrom |_target_: *["']?)seqlab(?=(?:{paths})\b)""")


def _dotted(module: str) -> str:
    return f"seqlab.{module.replace('/', '.')}"
