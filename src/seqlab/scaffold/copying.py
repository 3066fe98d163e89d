"""Copy modules into a thin project, under its package's name and with their configs.

A module is a file, such as models/t5, or a family's whole folder, such as tasks/pretraining.
"""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from seqlab.errors import InputError
from seqlab.outputs.files import replacing
from seqlab.runs.provenance import PACKAGE
from seqlab.settings.project import MARK, configs_of

OUR_CONFIGS = configs_of(PACKAGE)
RESEARCH = "models/", "tasks/", "nn/", "predictors/", "search/"

Files = dict[str, str]  # texts by path
Sources = dict[str, Files]  # by module, with paths within the package


def copy_modules(folder: Path, name: str, wanted: Collection[str]) -> list[str]:
    """Returns the files that were written or changed."""
    sources, existing = _our_sources(), project_files(folder)
    owned = {_module_of(x.removeprefix(f"src/{name}/")) for x in existing}
    named = [_module_named(x, sources) for x in wanted]
    if taken := [module for module in named if module in owned]:
        raise InputError(f"The project has {taken[0]} already, and nothing is overwritten.")
    modules = [x for x in _with_subclasses(named, sources) if x not in owned]

    new = _configs_of(modules)
    for module in modules:
        new |= {f"src/{name}/{path}": _marked(x, path) for path, x in sources[module].items()}
        package = module.partition("/")[0]
        new[f"src/{name}/{package}/__init__.py"] = f'"""The {package} of {name}."""\n'
    files = new | existing  # a config that the project has already stays
    _check_effect(modules, sources, files.values())

    marked = (path for path, text in files.items() if MARK in text)
    copies = {_module_of(path.removeprefix(f"src/{name}/")) for path in marked}
    # In the user's own files, only the new modules are renamed.
    files = {x: _renamed(y, modules if x in existing else copies, name) for x, y in files.items()}
    changed = {path: text for path, text in files.items() if existing.get(path) != text}
    write_files(folder, changed)
    return sorted(changed)


def project_files(folder: Path) -> Files:
    return _read(folder, "src/**/*.py") | _read(folder, "configs/**/*.yaml")


def write_files(folder: Path, files: Files) -> None:
    for path, text in files.items():
        with replacing(folder / path) as draft:
            draft.write_bytes(text.encode())  # as bytes, so that line endings stay as they were


def _read(folder: Path, pattern: str) -> Files:
    paths = sorted(folder.glob(pattern))
    return {x.relative_to(folder).as_posix(): x.read_bytes().decode() for x in paths}


def _our_sources() -> Sources:
    sources: Sources = defaultdict(dict)
    for path, text in _read(PACKAGE, "**/*.py").items():
        if not path.endswith("_converter.py"):  # which is looked for in seqlab itself
            sources[_module_of(path)][path] = text
    return dict(sources)


def _module_of(path: str) -> str:
    return "/".join(path.removesuffix(".py").split("/")[:2])


def _module_named(typed: str, sources: Sources) -> str:
    """Also takes src/seqlab/models/t5.py and seqlab.models.t5."""
    path = typed.removesuffix(".py").replace(".", "/").removeprefix("src/")
    module = _module_of(path.removeprefix("seqlab/"))
    known = [x for x in sources if x.startswith(RESEARCH) and not x.endswith("__init__")]
    copyable = [x for x in known if all(y.startswith(RESEARCH) for y in _importers(x, sources))]
    if module in sources and module not in copyable:
        raise InputError(
            f"The engine imports {module}, so a copy would have no effect: subclass what you need "
            "and name the subclass in a config, or make a full copy, without --thin."
        )
    if module not in copyable:
        raise InputError(f"There is no module {typed}: choose from {', '.join(copyable)}.")
    return module


def _importers(module: str, sources: Sources) -> list[str]:
    line = f"from {_dotted(module)} import"
    return [name for name, files in sources.items() if any(line in x for x in files.values())]


def _with_subclasses(modules: list[str], sources: Sources) -> list[str]:
    """A model comes with those that extend it, or an edit to an encoder would miss its tagger."""
    models = [x for x in modules if x.startswith("models/")]
    extending = (x for model in models for x in _importers(model, sources))
    return list(dict.fromkeys([*modules, *(x for x in extending if x.startswith("models/"))]))


def _configs_of(modules: list[str]) -> Files:
    """Those that name the modules, the parts that those include, and their experiments."""
    configs = _read(OUR_CONFIGS, "*/**/*.yaml")
    configs = {path: text for path, text in configs.items() if not path.startswith("local/")}
    found = {path: text for path, text in configs.items() if _references(modules).search(text)}
    for path, text in list(found.items()):
        for part in re.findall(r"^  - (parts/\w+)", text, re.MULTILINE):
            included = f"{posixpath.dirname(path)}/{part}.yaml"
            found[included] = configs[included]
    entries = {f"  - override /model: {Path(x).stem}" for x in found if x.startswith("model/")}
    for path, text in configs.items():  # which are sorted, so a recipe comes before its variants
        if path.startswith("experiment/") and entries & {*text.splitlines()}:
            found[path] = text
            entries.add(f"  - {Path(path).stem}")
    return {f"configs/{path}": text for path, text in found.items()}


def _check_effect(modules: list[str], sources: Sources, texts: Collection[str]) -> None:
    """A copy that nothing names or imports could be edited without changing any run."""
    for module in modules:
        if not any(map(_references([module]).search, texts)):
            users = " or ".join(_importers(module, sources))
            raise InputError(
                f"Nothing in the project uses {module}, so a copy would have no effect: copy it "
                f"with a module that imports it, such as {users}."
            )


def _marked(source: str, path: str) -> str:
    """With the line that names the original."""
    tree, lines = ast.parse(source), source.splitlines(keepends=True)
    imports = [x for x in tree.body if isinstance(x, ast.Import | ast.ImportFrom)]
    original = _dotted(path.removesuffix(".py").removesuffix("/__init__"))
    reason = "# This line makes seqlab's checkpoints and hub weights load into this copy."
    lines.insert(imports[-1].end_lineno or 0, f'\n{reason}\n{MARK} = "{original}"\n')
    return "".join(lines)


def _renamed(text: str, modules: Iterable[str], name: str) -> str:
    return _references(modules).sub(rf"\1{name}", text)


def _references(modules: Iterable[str]) -> re.Pattern[str]:
    """Matches the word seqlab in an import of one of the modules, or in a `_target_`."""
    paths = "|".join(re.escape(_dotted(x).removeprefix("seqlab")) for x in modules)
    return re.compile(rf"""(\bfrom |_target_: *["']?)seqlab(?=(?:{paths})\b)""")


def _dotted(module: str) -> str:
    return f"seqlab.{module.replace('/', '.')}"
