"""The graphs that come with Pausedesk."""

from pausedesk.graphs.chat import chat_model
from pausedesk.graphs.demos.code_change import attach_code_change
from pausedesk.graphs.demos.editorial import attach_editorial
from pausedesk.graphs.demos.support import attach_support
from pausedesk.graphs.refund.intent import model_reader, read_sentence
from pausedesk.graphs.refund.supervisor import attach_refund
from pausedesk.graphs.refund.worker import RefundWorker
from pausedesk.graphs.registry import Attached


def built_in_graphs(refund_worker: RefundWorker, model: str | None) -> list[Attached]:
    """`model` names a chat model for `init_chat_model`, if there is one."""
    worker, chat = refund_worker.build(), chat_model(model) if model else None
    return [
        attach_refund(worker, model_reader(chat) if chat else read_sentence),
        attach_editorial(),
        attach_support(worker, chat),
        attach_code_change(),
    ]
