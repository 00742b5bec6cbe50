"""A form's fields as HTML controls, and the fields of each format of question."""

from markupsafe import Markup

from pausedesk.dashboard import render
from pausedesk.dashboard.render import tag
from pausedesk.formats.forms import Field

_MOST_RADIOS = 4
_INPUT_TYPES = {"date": "date", "date-time": "datetime-local", "time": "time"}


def html(field: Field, depth: int = 0) -> Markup:
    is_required = field.required and not field.nullable
    title = render.join([field.title, tag("span.required", " *", aria_hidden="true") if is_required else None])
    hint = field.description or {"json": "JSON", "date-time": f"In {render.zone()}"}.get(field.kind)
    help_ = tag("div.muted", hint, id=f"pd-hint-{field.key}") if hint else None
    described = {"aria_describedby": hint and f"pd-hint-{field.key}", "aria_required": is_required and "true"}
    if field.kind == "group":
        parts = [html(part, depth + 1) for part in field.parts]
        return tag("fieldset.fields.group", tag("legend", title), *parts) if depth else tag("div.fields", *parts)
    if field.kind == "choice" and is_required and len(field.choices) <= _MOST_RADIOS:
        options = radios(field.key, dict(enumerate(field.labels)), field.text)
        return tag("fieldset.field.full", tag("legend", title), options, help_, role="radiogroup", **described)
    own = {"name": field.key, "id": f"pd-field-{field.key}", **described}
    if field.kind == "choice":
        listed = {"": "", **{str(at): label for at, label in enumerate(field.labels)}}
        options = render.join(tag("option", label, value=at, selected=at == field.text) for at, label in listed.items())
        control = tag("select", options, **own)
    elif field.kind in ("text", "json"):
        # A browser drops the first line end in a textarea, so one is put there for it to drop.
        control = tag("textarea.code" if field.kind == "json" else "textarea", f"\n{field.text}", rows=1, **own)
    elif field.kind in _INPUT_TYPES:
        control = tag("input", type=_INPUT_TYPES[field.kind], value=field.text, **own)
    else:
        # A browser's number control would round or drop what it cannot read.
        control = tag("input", type="text", inputmode="decimal", value=field.text, **own)
    style = "div.field.full" if field.kind in ("text", "json") else "div.field"
    return tag(style, tag("label", title, for_=own["id"]), control, help_)


def radios(name: str, options: dict[object, str], chosen: str) -> Markup:
    return tag(
        "div.radios",
        *(
            tag("label", tag("input", type="radio", name=name, value=value, checked=str(value) == chosen), label)
            for value, label in options.items()
        ),
    )


def hidden(name: str, value: str) -> Markup:
    return tag("input", type="hidden", name=name, value=value)
