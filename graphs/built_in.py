"""The graphs that come with Pausedesk."""

from pausedesk.graphs.refund.intent import read_sentence
from pausedesk.graphs.refund.supervisor import attach_refund
from pausedesk.graphs.refund.worker import RefundWorker
from pausedesk.graphs.registry import Attached


def built_in_graphs(refund_worker: RefundWorker, model: str | None) -> list[Attached]:
    """`model` names a chat model for `init_chat_model`, if there is one."""
    return [attach_refund(refund_worker.build(), read_sentence)]
