"""A page."""


def page() -> None:
    pass
