"""Imports a user's graph, store, serializer or hook from `path/to/file.py:attr` or `package.module:attr`."""

import importlib
import importlib.util
import inspect
import json
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from anyio.from_thread import BlockingPortal
from dotenv import load_dotenv
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from pausedesk.errors import BadInput
from pausedesk.graphs import needs
from pausedesk.graphs.attached import Attached
from pausedesk.graphs.subgraphs import Graph

LANGGRAPH_JSON = Path("langgraph.json")

# Sources load their graphs in turns, but one whose import hangs is not waited for.
TURN_SECONDS = 5
_importing = threading.Lock()
_folders: dict[str, set[str]] = {}
"""Those that each source has added to the path."""
_loading: ContextVar[set[str]] = ContextVar("loading")


def langgraph_json_targets() -> dict[str, str]:
    """The graphs of `langgraph.json` in the current folder. Also loads its `env` file and local dependencies."""
    if not LANGGRAPH_JSON.is_file():
        return {}
    try:
        project = json.loads(LANGGRAPH_JSON.read_bytes())
        targets = {name: item if isinstance(item, str) else item["path"] for name, item in project["graphs"].items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BadInput(f"{LANGGRAPH_JSON} does not list graphs in the usual way: {error!r}") from None
    if isinstance(project.get("env"), str):
        load_dotenv(project["env"])
    for dependency in project.get("dependencies", ()):
        for folder in (Path(dependency), Path(dependency, "src")):
            if dependency.startswith(".") and folder.is_dir():
                _add_to_path(folder.resolve())
    return targets


@contextmanager
def imported_apart(source: str) -> Iterator[None]:
    """Keeps a source's graphs from getting another source's `helpers.py` in place of their own.

    Afterwards a name can stand for either module. So a runner, which also imports as it runs, serves one source only.
    """
    has_turn, own = _importing.acquire(timeout=TURN_SECONDS), _folders.setdefault(source, set())
    others = {folder for folders in list(_folders.values()) for folder in folders} - own
    sys.path[:] = [folder for folder in sys.path if folder not in others]
    theirs = [name for name in list(sys.modules) if _is_found_in(name, others)] if others else []
    hidden, loading = {name: sys.modules.pop(name) for name in theirs}, _loading.set(own)
    try:
        yield
    finally:
        _loading.reset(loading)
        sys.path += [folder for folder in others if folder not in sys.path]
        sys.modules.update({name: module for name, module in hidden.items() if name not in sys.modules})
        if has_turn:
            _importing.release()


def _is_found_in(name: str, folders: set[str]) -> bool:
    """Whether the module, or its package, lies right in one of the folders, and has finished loading."""
    spec, top = getattr(sys.modules.get(name), "__dict__", {}).get("__spec__"), name.partition(".")[0]
    file = "" if spec is None or getattr(spec, "_initializing", False) else spec.origin or ""
    return any(file.startswith(str(Path(folder, top))) for folder in folders)


class Loader:
    """Imports what a target names. What a factory opens is closed with the stack that it is given."""

    def __init__(self, stack: ExitStack, portal: BlockingPortal) -> None:
        self._stack = stack
        self._portal = portal

    def graph(self, name: str, target: str, configurable: Mapping[str, Any]) -> Attached:
        with _explaining(f"graph {target}"):
            found = _find(target, Pregel | StateGraph)
            graph, asynchronous = self._build(found, {"configurable": dict(configurable)}, self._stack)
            parameters = inspect.signature(found).parameters.values() if _is_factory(found) else ()
            configs = [parameter.name for parameter in parameters if _is_config(parameter)]
        return Attached(
            name=name,
            graph=graph,
            description=target,
            asynchronous=asynchronous or None,
            factory=(lambda config, stack: self._build(found, config, stack)[0]) if configs else None,
            factory_reads_config=any(needs.uses(found, name) for name in configs),
        )

    def instance(self, what: str, target: str, kind: Any) -> Any:
        """An object of that kind, or what a function without arguments makes of one."""
        with _explaining(f"{what} {target}"):
            found = _find(target)
            found, _ = self._opened(found() if callable(found) else found, self._stack)
            if not isinstance(found, kind):
                raise BadInput(f"it is a {type(found).__name__}, not a {kind.__name__}")
        return found

    def function(self, what: str, target: str) -> Callable[..., Any]:
        """An asynchronous function is given as one that blocks."""
        with _explaining(f"{what} {target}"):
            if not callable(found := _find(target)):
                raise BadInput(f"it is a {type(found).__name__}, not a function")
        return lambda *arguments: (
            self._portal.call(found, *arguments) if inspect.iscoroutinefunction(found) else found(*arguments)
        )

    def _build(self, found: Any, config: RunnableConfig, stack: ExitStack) -> tuple[Graph, bool]:
        asynchronous = False
        if _is_factory(found):
            found, asynchronous = self._opened(found(**_factory_arguments(found, config)), stack)
        if isinstance(found, StateGraph):
            found = found.compile()
        if not isinstance(found, Pregel):
            raise BadInput(f"it is a {type(found).__name__}, not a graph, a builder, an entrypoint or a factory of one")
        return found, asynchronous

    def _opened(self, made: Any, stack: ExitStack) -> tuple[Any, bool]:
        """What a factory gave, awaited and entered, and whether that took the event loop."""
        if asynchronous := inspect.isawaitable(made):
            made = self._portal.call(lambda: made)
        if isinstance(made, AbstractAsyncContextManager):
            return stack.enter_context(self._portal.wrap_async_context_manager(made)), True
        return stack.enter_context(made) if isinstance(made, AbstractContextManager) else made, asynchronous


@contextmanager
def _explaining(what: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"The {what} cannot be loaded: {error}") from None
    except (Exception, SystemExit) as error:
        raise BadInput(f"The {what} cannot be loaded: {type(error).__name__}: {error}") from error


def _find(target: str, kind: Any = ()) -> Any:
    """If nothing has the name, the error offers the module's objects of this kind."""
    location, _, attribute = target.rpartition(":")
    if not location or not attribute:
        raise BadInput("write it as path/to/file.py:attr or package.module:attr")
    _add_to_path(Path.cwd())
    module = _import_file(Path(location)) if location.endswith(".py") else importlib.import_module(location)
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError as error:
        others = ", ".join(name for name, value in vars(module).items() if isinstance(value, kind))
        raise BadInput(f"{error}. Did you mean: {others}?" if others else str(error)) from error


def _is_factory(found: Any) -> bool:
    return callable(found) and not isinstance(found, Pregel | StateGraph)


def _is_config(parameter: inspect.Parameter) -> bool:
    """An optional parameter that is only called `config` may be the application's own kind of config."""
    named = parameter.name in ("config", "cfg", "_config")
    untyped = parameter.annotation is parameter.empty or "dict" in str(parameter.annotation).lower()
    return "RunnableConfig" in str(parameter.annotation) or (
        named and (parameter.default is parameter.empty or untyped)
    )


def _factory_arguments(factory: Any, config: RunnableConfig) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for name, parameter in inspect.signature(factory).parameters.items():
        if "checkpoint" in name or "saver" in name:
            # Only a stand-in: each run is given the store's own saver.
            arguments[name] = InMemorySaver()
        elif _is_config(parameter):
            arguments[name] = config
        elif parameter.default is parameter.empty and parameter.kind not in (
            parameter.VAR_POSITIONAL,
            parameter.VAR_KEYWORD,
        ):
            raise BadInput(f"its factory needs {name!r}, and can only be given a config or a checkpointer")
    return arguments


def _import_file(path: Path) -> ModuleType:
    """Import under the name that the application uses, because checkpoints name classes by their module."""
    path = path.resolve()
    if not path.is_file():
        raise BadInput(f"{path} does not exist")
    root = path.parent
    while (root / "__init__.py").is_file():
        root = root.parent
    _add_to_path(root, first=False)
    inside = path.is_relative_to(Path.cwd()) and not Path.cwd().is_relative_to(root)
    base = Path.cwd() if inside and root.name != "src" else root
    name = ".".join(path.relative_to(base).with_suffix("").parts).removesuffix(".__init__")
    module = _import_as(name, path)
    # An application that ran this file as a script stored its classes under `__main__`.
    for key, value in vars(module).items():
        if inspect.isclass(value) and value.__module__ == module.__name__:
            vars(sys.modules["__main__"]).setdefault(key, value)
    return module


def _import_as(name: str, path: Path) -> ModuleType:
    try:
        found = importlib.util.find_spec(name)
    except (ModuleNotFoundError, ValueError):
        found = None
    if found is not None and found.origin and Path(found.origin).resolve() == path:
        return importlib.import_module(name)
    # Another module has the name, so this one gets a name of its own.
    alias = f"{name.replace('.', '_')}_graph"
    if getattr(sys.modules.get(alias), "__file__", None) == str(path):
        return sys.modules[alias]
    spec = importlib.util.spec_from_file_location(alias, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _add_to_path(folder: Path, *, first: bool = True) -> None:
    if str(folder) not in sys.path and folder != Path.cwd():
        _loading.get(set()).add(str(folder))
    if first and sys.path[:1] != [str(folder)]:
        sys.path.insert(0, str(folder))
    elif str(folder) not in sys.path:
        sys.path.append(str(folder))
