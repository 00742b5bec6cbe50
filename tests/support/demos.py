"""Short ways to run a demo through a desk."""

from tests.support.acting import DEVELOPER


def launch(desk, graph, given=None, *, who=DEVELOPER, **options):
    """Run the input, or else the graph's example, and give the thread as it then stands."""
    given = dict(desk.parts.registry.get(graph).example) if given is None else given
    thread_id = desk.launcher.launch(who, graph, given, **options).thread_id
    desk.parts.applier.settle(thread_id)
    return desk.parts.survey.thread(thread_id)


def say(desk, message, **options):
    """One turn of the support thread "chat"."""
    return launch(desk, "support", {"message": message}, thread_id="chat", **options)


def now(desk, thread):
    return desk.parts.survey.thread(thread.id)


def speakers(thread):
    return [message.get("name", "user") for message in thread.values["messages"]]
