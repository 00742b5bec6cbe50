"""A chat model that says what a test tells it to."""

from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class Scripted(BaseChatModel):
    replies: list = []
    heard: list = []

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.heard.append(messages)
        if isinstance(reply := self.replies.pop(0), Exception):
            raise reply
        return ChatResult(generations=[ChatGeneration(message=reply)])


def calls(tool, **args):
    return AIMessage("", tool_calls=[{"name": tool, "args": args, "id": uuid4().hex}])
