"""Sticker review: a worker draws a generated image and mends it until it passes its checks, and a person sees it."""

import base64
import io
import unicodedata
from contextlib import suppress
from typing import Any, Literal, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from PIL import Image, ImageDraw, ImageFont
from pydantic import BaseModel, Field

from pausedesk.graphs.attached import Attached
from pausedesk.graphs.workers import WorkerFailure, WorkerOutput, output, worker_node

SIDE = 320
MAX_TRIES = 4
COLOURS = {"teal": "#0f8b7e", "coral": "#d9483b", "violet": "#7b4fc0", "blue": "#3566cf"}
# Pillow's own font has little but ASCII. These come with Linux, macOS or Windows.
FONTS = ("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "wqy-microhei.ttc", "Arial Unicode.ttf", "arial.ttf", "msyh.ttc")

Colour = Literal["teal", "coral", "violet", "blue"]
Shape = Literal["circle", "hexagon", "square"]


class Brief(BaseModel, extra="forbid", str_strip_whitespace=True):
    caption: str = Field(min_length=1, max_length=24)
    colour: Colour = "teal"
    shape: Shape = "hexagon"


class Verdict(BaseModel, extra="forbid"):
    decision: Literal["Approve", "Ask for a change"]
    caption: str | None = Field(default=None, min_length=1, max_length=24, description="For a change.")
    colour: Colour | None = None
    shape: Shape | None = None


class Easel(WorkerOutput):
    """The drawing worker's own state. The parent never sees its tries."""

    caption: str
    colour: Colour
    shape: Shape
    image: str
    side: int
    cut_out: bool
    tries: int
    faults: list[str]


class Proof(BaseModel):
    caption: str
    image: str
    checks: str


class Sticker(TypedDict):
    caption: str
    colour: Colour
    shape: Shape
    worker_result: dict[str, Any]
    sticker: str
    final_summary: str


def sketch(state: Easel) -> dict[str, Any]:
    """The first try is too large and on white paper, as an image model's often is."""
    side, cut_out = state.get("side", 2 * SIDE), state.get("cut_out", False)
    picture = Image.new("RGBA", (2 * side, 2 * side), (255, 255, 255, 0 if cut_out else 255))
    pen = ImageDraw.Draw(picture)
    for radius, fill in ((0.96 * side, "white"), (0.88 * side, COLOURS[state["colour"]])):
        corners = {"circle": 180, "hexagon": 6, "square": 4}[state["shape"]]
        pen.regular_polygon((side, side, radius), corners, fill=fill)
    font = _font(caption := unicodedata.normalize("NFC", state["caption"]), side / 10)
    size = side * side / 9 / max(font.getlength(caption), side / 3)
    pen.text((side, side), caption, "white", _font(caption, size), "mm")
    picture.reduce(2).save(file := io.BytesIO(), "PNG")
    image = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"image": image, "side": side, "cut_out": cut_out, "tries": state.get("tries", 0) + 1}


def check_transparency(state: Easel) -> Command[Literal["sketch", "check_size"]]:
    if _opened(state["image"]).getchannel("A").getpixel((0, 0)):
        return _again(state, "the background was not transparent", cut_out=True)
    return Command(goto="check_size")


def check_size(state: Easel) -> Command[Literal["sketch", "hand_in"]]:
    if (side := max(_opened(state["image"]).size)) > SIDE:
        return _again(state, f"it was {side} pixels wide", side=SIDE)
    return Command(goto="hand_in")


def hand_in(state: Easel) -> WorkerOutput:
    checks = (
        f"Transparent and {SIDE} pixels wide at try {state['tries']}. Before that, {' and '.join(state['faults'])}."
    )
    return output("succeeded", checks, image=state["image"])


def ask(state: Proof) -> WorkerOutput:
    question = {"title": f"Use the sticker “{state.caption}”?", "generated image": state.image, "checks": state.checks}
    verdict = interrupt(question, response_schema=Verdict)
    return output("succeeded", verdict.decision, image=state.image, changes=verdict.model_dump(exclude={"decision"}))


def route(state: Sticker) -> Command[Literal["draw", "review", "__end__"]]:
    result = state["worker_result"]
    found = result["artifacts"]
    if "error" in found:
        return Command(update={"final_summary": f"No sticker. {result['result_summary']}"}, goto="__end__")
    if "changes" not in found:
        return Command(goto="review")
    changes = {key: value for key, value in found["changes"].items() if value}
    # An approval that also names a change is of a sticker that nobody has seen yet.
    if changes or result["result_summary"] != "Approve":
        return Command(update=changes, goto="draw")
    summary = f"The sticker “{state['caption']}” is approved"
    return Command(update={"sticker": found["image"], "final_summary": summary}, goto="__end__")


def attach_sticker() -> Attached:
    artist = StateGraph(Easel, input_schema=Brief, output_schema=WorkerOutput)
    artist.add_sequence([sketch, check_transparency]).add_node(check_size).add_node(hand_in).add_edge(START, "sketch")
    reviewer = StateGraph(WorkerOutput, input_schema=Proof).add_node(ask).add_edge(START, "ask")

    builder = StateGraph(Sticker, input_schema=Brief).add_node(route)
    builder.add_node("draw", worker_node(artist.compile(name="artist"), Brief, _brief), input_schema=Sticker)
    builder.add_node("review", worker_node(reviewer.compile(name="reviewer"), Proof, _proof), input_schema=Sticker)
    builder.add_edge(START, "draw").add_edge("draw", "route").add_edge("review", "route")
    return Attached(
        name="sticker",
        graph=builder.compile(name="sticker"),
        description="A worker draws a sticker until it passes its checks. A person approves it or asks for a change.",
        built_in=True,
        input_model=Brief,
        example={"caption": "Ship it!", "colour": "teal", "shape": "hexagon"},
    )


def _brief(state: dict[str, Any]) -> dict[str, Any]:
    return {key: state[key] for key in Brief.model_fields}


def _proof(state: Sticker) -> dict[str, Any]:
    result = state["worker_result"]
    return {"caption": state["caption"], "image": result["artifacts"]["image"], "checks": result["result_summary"]}


def _again(state: Easel, fault: str, **mended: Any) -> Command[Any]:
    if state["tries"] >= MAX_TRIES:
        raise WorkerFailure("attempt_limit", f"After {MAX_TRIES} tries, {fault}", retryable=False)
    return Command(update={"faults": [*state.get("faults", []), fault], **mended}, goto="sketch")


def _font(caption: str, size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """The first that has every character. For one that it lacks, a font draws the same box as for a non-character."""
    lacking = list[list[str]]()
    for name in (None, *FONTS):
        with suppress(OSError):
            font = ImageFont.truetype(name, size) if name else ImageFont.load_default(size)
            box = bytes(font.getmask("\U0010ffff"))
            lacking.append([each for each in caption if each != " " and bytes(font.getmask(each)) == box])
            if not lacking[-1]:
                return font
    fewest = min(lacking, key=len)
    missing = "".join(dict.fromkeys(fewest))
    raise WorkerFailure(
        "no_font",
        f"No font on this machine has {missing!r}. Install Noto Sans CJK, or change the caption",
        retryable=False,
    )


def _opened(image: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(image.partition(",")[2])))
