"""Take out of a Markdown page what it says about the parts that a project leaves out."""

import re

_FENCE = re.compile(r"(^```.*?^```$)", re.MULTILINE | re.DOTALL)
_SENTENCE = re.compile(r"(?:(?<=\.)|(?<=\.\*\*))(?=\s+[A-Z`\[])")


def prune_docs(page: str, words: re.Pattern[str]) -> str:
    """A section goes by its heading; otherwise a row, a list's item, a command or a sentence."""
    kept: list[str] = []
    skipping = 0  # the level of the heading whose section is left out
    for block in _blocks(page):
        if level := _level(block):
            if skipping and level > skipping:
                continue
            skipping = level if words.search(block) else 0
            while kept and _level(kept[-1]) >= level:
                kept.pop()  # nothing was left under it
        if not skipping and (rest := _pruned(block, words) if words.search(block) else block):
            kept.append(rest)
    while kept and _level(kept[-1]):
        kept.pop()
    return "\n\n".join(kept) + "\n"


def _blocks(page: str) -> list[str]:
    pieces = ([x] if x.startswith("```") else x.split("\n\n") for x in _FENCE.split(page))
    return [block.strip("\n") for piece in pieces for block in piece if block.strip()]


def _level(block: str) -> int:
    return len(block) - len(block.lstrip("#"))


def _pruned(block: str, words: re.Pattern[str]) -> str:
    def without(parts: list[str]) -> list[str]:
        return [part for part in parts if not words.search(part)]

    if block.startswith("```"):
        opening, *body, closing = re.split(r"(?<!\\)\n", block)
        rest = "\n".join(without(body)).strip("\n") if opening in ("```", "```bash") else ""
        return rest and "\n".join([opening, rest, closing])
    if block.startswith("|"):
        header, rule, *rows = block.split("\n")
        rows = [] if words.search(header) else without(rows)
        return "\n".join([header, rule, *rows]) if rows else ""
    if re.match(r"- |\d+\. ", block):
        return "\n".join(without(re.split(r"\n(?=\S)", block)))
    return "".join(without(_SENTENCE.split(block))).strip()
