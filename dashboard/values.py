"""Plain data in readable form. Bulky parts are folded, and whatever is left out is counted."""

from itertools import pairwise
from typing import Any

from markupsafe import Markup, escape

from pausedesk.dashboard import downloads, media, render
from pausedesk.dashboard.render import join, tag
from pausedesk.models.data import DISPLAY_LIMIT, as_text, cut, unpacked

# A text that is longer than twice this is folded after this many characters.
PREVIEW = 300
RECENT_MESSAGES = 3
_ITEMS, _KEYS, _DEPTH, _SHORT_KEY = 10, 200, 6, 13
# What an item or a character of an image costs of the limit, in characters.
_ITEM_COST, _IMAGE_COST = 20, 1 / 200
_SPEAKERS = {role: role for role in ("user", "assistant", "tool", "system")}
_SPEAKERS |= {"human": "user", "ai": "assistant", "function": "tool", "developer": "system"}


def show(data: Any, key: str) -> None:
    """Draw the value. If some of it is left out, offer a download of the whole."""
    drawer = Drawer()
    render.html(drawer.draw(data))
    if drawer.left_out:
        name = "value.txt" if isinstance(data, str) else "value.json"
        downloads.button("Download all", name, lambda _: [as_text(data, indent=2)], key=f"whole-{key}")


def excerpt(data: Any, limit: int) -> Markup:
    return Drawer(limit).draw(data)


def is_conversation(data: Any) -> bool:
    return isinstance(data, list) and any(map(_speaker, data))


class Drawer:
    """Draws values until about `limit` characters are used up. After that it draws only names and beginnings."""

    def __init__(self, limit: int = DISPLAY_LIMIT) -> None:
        self._left: float = limit
        self.left_out = False

    def draw(self, data: Any, depth: int = 0) -> Markup:
        self._left -= _ITEM_COST
        data = unpacked(data) if depth < _DEPTH else data
        if data in (None, "", [], {}):
            return tag("span.muted", "none" if data is None else "empty")
        if _speaker(data):
            return self._message(data, depth)
        if depth < _DEPTH and (depth == 0 or self._left > 0):
            if isinstance(data, dict):
                return self._table(data, depth)
            if is_conversation(data):
                return self._conversation(data, depth)
            if isinstance(data, list):
                return self._list(data, depth)
        return self._text(as_text(data))

    def _table(self, data: dict[str, Any], depth: int) -> Markup:
        rows = [
            tag("tr", tag("th", _breakable(cut(str(key), PREVIEW)), scope="row"), tag("td", self.draw(item, depth + 1)))
            for at, (key, item) in enumerate(data.items())
            if at < _KEYS or self._left > 0
        ]
        return tag("table.data.value", *rows) + self._missing(len(data) - len(rows), "more key")

    def _list(self, data: list[Any], depth: int) -> Markup:
        items = [tag("li", self.draw(item, depth + 1)) for at, item in enumerate(data) if at < 1 or self._left > 0]
        rest = tag("ul.list", *items[_ITEMS:])
        folded = _fold(render.count(len(items) - _ITEMS, "more item"), rest) if items[_ITEMS:] else ""
        return tag("ul.list", *items[:_ITEMS]) + folded + self._missing(len(data) - len(items), "more item")

    def _conversation(self, messages: list[Any], depth: int) -> Markup:
        """The last exchange and the last few messages are always in view. The limit is spent on those first."""
        by_user = [at for at, message in enumerate(messages) if _speaker(message) == "user"]
        # "Yes, go ahead" means nothing without the question that it answers.
        earlier = enumerate(messages[: max(by_user, default=0)])
        asked = [at for at, message in earlier if _speaker(message) == "assistant" and message["content"]][-1:]
        replies = [at for at in by_user if at > max(asked, default=-1)][-RECENT_MESSAGES:] or [0]
        shown = {at: self._message(messages[at], depth, 5 * PREVIEW) for at in reversed([*asked, *replies])}
        for at in range(max(len(messages) - RECENT_MESSAGES, replies[-1] + 1), len(messages)):
            shown[at] = self._message(messages[at], depth)
        parts: list[Markup] = []
        for at, before in pairwise([*sorted(shown, reverse=True), -1]):
            noun = "more message" if before >= 0 else "earlier message"
            parts += [shown[at], self._folded_messages(messages[before + 1 : at], noun, depth)]
        return tag("div.conversation", *reversed(parts))

    def _folded_messages(self, messages: list[Any], noun: str, depth: int, batch: int = _ITEMS // 2) -> Markup:
        """A fold opens on its newest few, with the others in a fold above them that opens on more."""
        if not messages:
            return Markup()
        drawn = [self._message(message, depth) for message in reversed(messages[-batch:]) if self._left > 0]
        rest = messages[: len(messages) - len(drawn)]
        if self._left > 0:
            above = self._folded_messages(rest, "earlier message", depth, 3 * batch)
        else:
            above = self._missing(len(rest), "message")
        return _fold(render.count(len(messages), noun), above + join(reversed(drawn)))

    def _message(self, message: Any, depth: int, preview: int = PREVIEW) -> Markup:
        if not (speaker := _speaker(message)):
            return tag("div.message", self.draw(message, depth + 1))
        self._left -= _ITEM_COST
        content = message["content"]
        parts = [self._block(block, depth, preview) for block in (content if isinstance(content, list) else [content])]
        for call in calls if isinstance(calls := message.get("tool_calls"), list) else ():
            call = call if isinstance(call, dict) else {"args": call}
            parts += [render.pill(f"calls {call.get('name', '')}", "gray"), self.draw(call.get("args", call))]
        name = " · ".join(filter(None, (speaker, cut(as_text(message.get("name") or ""), 80))))
        return tag(f"div.message.from-{speaker}", tag("div.speaker", name), *parts)

    def _block(self, block: Any, depth: int, preview: int) -> Markup:
        if source := media.source_in(block):
            return tag("div", media.link(source) or self._text(source))
        block = block.get("text", block) if isinstance(block, dict) else block
        if block in (None, ""):
            return Markup()
        return tag("div", self._text(block, preview) if isinstance(block, str) else self.draw(block, depth + 1))

    def _text(self, text: str, preview: int = PREVIEW) -> Markup:
        if picture := media.image(text):
            self._left -= len(text) * _IMAGE_COST
            return picture if self._left > 0 else self._missing(1, "image")
        if media.names_image(text) and (link := media.link(text)):
            return link
        # No one text uses up the limit, so that those after it can still be opened.
        shown = text[: max(int(self._left / 2), 2 * preview)]
        self._left -= len(shown)
        missing = self._missing(len(text) - len(shown), "more character")
        if media.is_diff(text):
            return media.diff(shown) + missing
        if len(text) <= 2 * preview:
            return tag("span.text", text)
        rest = _fold(render.count(len(text) - preview, "more character"), tag("span.text", shown[preview:]) + missing)
        # A long message tends to end with its question.
        ending = tag("span.text.ending", text[-PREVIEW:]) if preview > PREVIEW else ""
        return tag("span.text", shown[:preview]) + rest + ending

    def _missing(self, number: int, thing: str) -> Markup:
        self.left_out = self.left_out or number > 0
        return tag("div.muted", f"Not shown: {render.count(number, thing)}.") if number > 0 else Markup()


def _fold(summary: str, content: Markup) -> Markup:
    return tag("details.fold", tag("summary", summary), content)


def _speaker(data: Any) -> str | None:
    if isinstance(data, dict) and "content" in data:
        names = (data.get("type"), data.get("role"))
        return next((_SPEAKERS[name] for name in names if isinstance(name, str) and name in _SPEAKERS), None)
    return None


def _breakable(key: str) -> Markup:
    """A long key wraps after an underscore, and not inside a word."""
    return escape(key).replace("_", Markup("_<wbr>")) if len(key) > _SHORT_KEY else escape(key)
