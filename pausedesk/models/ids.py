"""LangGraph's ids, computed again from a checkpoint. `test_shapes.py` checks them against real runs."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from xxhash import xxh3_128_hexdigest

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_GREGORIAN_TICKS = 0x01B21DD213814000


def join(namespace: str, name: str) -> str:
    return f"{namespace}|{name}" if namespace else name


def without_ids(namespace: str) -> str:
    """The namespace of a subgraph that keeps its state across calls."""
    return "|".join(part.partition(":")[0] for part in namespace.split("|") if not part.isdigit())


def pull_task_id(namespace: str, checkpoint_id: str, step: int, node: str, triggers: Iterable[str]) -> str:
    return _task_id(namespace, checkpoint_id, step, node, "__pregel_pull" + "".join(sorted(triggers)))


def send_task_id(namespace: str, checkpoint_id: str, step: int, node: str, index: int) -> str:
    return _task_id(namespace, checkpoint_id, step, node, f"__pregel_push{index}")


def interrupt_id(namespace: str, node: str, task_id: str, answers: int) -> str:
    """The id of the question that a task asks after that many answers."""
    task = f"{join(namespace, node)}:{task_id}"
    return xxh3_128_hexdigest((f"{task}|{answers}" if answers else task).encode())


def microseconds(checkpoint_id: str) -> int:
    """When a checkpoint was made, since 1970. Its id is a version 6 UUID; any other id gives 0."""
    with suppress(ValueError, IndexError):
        if checkpoint_id[14] == "6":
            ticks = int(checkpoint_id[:8] + checkpoint_id[9:13] + checkpoint_id[15:18], 16)
            return (ticks - _GREGORIAN_TICKS) // 10
    return 0


def made_at(checkpoint_id: str) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds(checkpoint_id))


def id_at(moment: datetime, seed: str) -> str:
    """The id of a checkpoint that is made at the moment, and that is the same for the same seed."""
    ticks, code = (
        f"{(moment - _EPOCH) // timedelta(microseconds=1) * 10 + _GREGORIAN_TICKS:015x}",
        xxh3_128_hexdigest(seed.encode()),
    )
    return f"{ticks[:8]}-{ticks[8:12]}-6{ticks[12:]}-8{code[:3]}-{code[3:15]}"


def first_id_at(moment: datetime) -> str:
    """A text that sorts before the id of every checkpoint made since the moment."""
    ticks = f"{int(moment.timestamp() * 1e7) + _GREGORIAN_TICKS:015x}"
    return f"{ticks[:8]}-{ticks[8:12]}"


def _task_id(namespace: str, checkpoint_id: str, step: int, node: str, trigger: str) -> str:
    seed = bytes.fromhex(checkpoint_id.replace("-", "")) + f"{join(namespace, node)}{step}{node}{trigger}".encode()
    code = xxh3_128_hexdigest(seed)
    return f"{code[:8]}-{code[8:12]}-{code[12:16]}-{code[16:20]}-{code[20:]}"
