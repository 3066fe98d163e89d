"""What a row holds for a reward, and the prompt that is made of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from seqlab.data.examples import Context
from seqlab.data.fields import Target
from seqlab.tasks.chat_template import ChatTemplate
from seqlab.tasks.conversations import Conversation, as_messages
from seqlab.tasks.likelihoods import open_ended
from seqlab.tasks.placeholders import filled


@dataclass(frozen=True)
class Solution(Target):
    """A right answer, or several. A number is read as its text."""

    def parse(self, cell: Any) -> Any:
        cells = cell if isinstance(cell, list) else [cell]
        return super().parse([str(x) if isinstance(x, int | float) else x for x in cells])


def prompt_ids(row: Mapping[str, Any], context: Context) -> list[int]:
    """As lm-evaluation-harness writes it. For a chat model, each shot is a turn of its own."""
    settings = context.settings

    def question_of(row: Mapping[str, Any]) -> str | Conversation:
        is_conversation = isinstance(row.get("text"), list)
        return row["text"] if is_conversation else filled(settings["template"], row)

    question, others = question_of(row), context.learned.get("training_rows", [])
    others = [x for x in others if question_of(x) != question][: settings["shots"]]
    shots = [(question_of(x), Solution().texts(x["target"])[0]) for x in others]
    if isinstance(question, str) and not settings["chat"]:
        text = "\n\n".join([*(f"{asked} {answer}" for asked, answer in shots), question])
        return open_ended([text], context)[0]

    turns = [as_messages(asked, "user") + as_messages(x, "assistant") for asked, x in shots]
    turns.append(as_messages(question, "user"))
    if turns[-1][-1]["role"] == "assistant":
        raise ValueError("has a conversation that ends with the assistant, so nothing is asked")
    system = [message for message in turns[-1][:1] if message["role"] == "system"]
    rest = [x for own in turns for x in (own[1:] if own[0]["role"] == "system" else own)]
    return ChatTemplate(context.preprocessor).prompt_ids(system + rest)
