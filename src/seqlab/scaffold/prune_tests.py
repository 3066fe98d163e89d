"""Take out of a test module the cases, tests and helpers that need what a project leaves out."""

import ast
import re
from collections.abc import Callable, Iterator

Span = tuple[int, int]  # of bytes


def prune_tests(source: str, words: re.Pattern[str], is_gone: Callable[[str], bool]) -> str:
    """`is_gone` takes a dotted name. What uses a removed name is removed in its turn."""
    text, removed = source.encode(), set[str]()
    while spans := list(_Pass(text, words, is_gone, removed).spans()):
        for start, end in sorted(spans, reverse=True):
            text = text[:start] + text[end:]
    return text.decode()


def defined_names(node: ast.AST) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in node.names}
    found = ast.walk(node)
    return {x.id for x in found if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}


class _Pass:
    def __init__(
        self, text: bytes, words: re.Pattern[str], is_gone: Callable[[str], bool], removed: set[str]
    ) -> None:
        self.text, self.words, self.is_gone, self.removed = text, words, is_gone, removed
        self.starts = [0, 0, *(match.end() for match in re.finditer(b"\n", text)), len(text)]

    def spans(self) -> Iterator[Span]:
        for statement in ast.parse(self.text).body:
            yield from self._within(statement)

    def _within(self, statement: ast.stmt) -> list[Span]:
        """Single cases where some are left, and otherwise the whole statement."""
        for cases in _case_lists(statement):
            unwanted = [case for case in cases if self._needs_what_is_gone(case, statement)]
            if unwanted and len(unwanted) < len(cases):
                for alias in (case[0] for case in unwanted if isinstance(case[0], ast.alias)):
                    self.removed.add(alias.asname or alias.name)
                return [self._with_its_comma(unwanted[-1], cases)]
        if not self._needs_what_is_gone([statement], statement):
            return []
        self.removed |= defined_names(statement)
        first = min(x.lineno for x in [statement, *getattr(statement, "decorator_list", [])])
        while self.text[self.starts[first - 1] :].startswith(b"#") and first > 1:
            first -= 1
        return [(self.starts[first], self.starts[(statement.end_lineno or 0) + 1])]

    def _needs_what_is_gone(self, nodes: list[ast.AST], statement: ast.stmt) -> bool:
        nodes = [*getattr(nodes[0], "decorator_list", []), *nodes]
        start, end = self._span(nodes)
        if self.words.search(self.text[start:end].decode()):
            return True
        for node in (x for top in nodes for x in ast.walk(top)):
            if isinstance(node, ast.alias):
                module = getattr(statement, "module", None)
                if self.is_gone(f"{module}.{node.name}" if module else node.name):
                    return True
            elif getattr(node, "id", getattr(node, "arg", None)) in self.removed:
                return True
        return False

    def _with_its_comma(self, case: list[ast.AST], cases: list[list[ast.AST]]) -> Span:
        (start, end), place = self._span(case), cases.index(case)
        if place + 1 < len(cases):
            return start, self._span(cases[place + 1])[0]
        return self._span(cases[place - 1])[1], end

    def _span(self, nodes: list[ast.AST]) -> Span:
        first, last = vars(nodes[0]), vars(nodes[-1])
        start = self.starts[first["lineno"]] + first["col_offset"]
        return start, self.starts[last["end_lineno"]] + last["end_col_offset"]


def _case_lists(statement: ast.stmt) -> Iterator[list[list[ast.AST]]]:
    """An import's names, a table's entries, and the values that a test is parametrised with."""
    if isinstance(statement, ast.ImportFrom):
        yield [[alias] for alias in statement.names]
    if isinstance(statement, ast.Assign) and isinstance(table := statement.value, ast.Dict):
        yield [[key or value, value] for key, value in zip(table.keys, table.values, strict=True)]
    for decorator in getattr(statement, "decorator_list", []):
        for argument in getattr(decorator, "args", [])[1:]:
            if isinstance(argument, ast.List):
                yield [[value] for value in argument.elts]
