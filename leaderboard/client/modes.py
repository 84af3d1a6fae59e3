"""Lets each method be written once, as a coroutine, and be called with or without `await`.

A handle is generic in its mode. In the blocking mode its transport never suspends, so one `send`
runs a method to its end, in the caller's thread and with no event loop.
"""

import functools
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from .session import Session


class Blocking:
    pass


class Awaited:
    pass


Mode = TypeVar("Mode", Blocking, Awaited)
Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


class Handle(Generic[Mode]):
    """Something on the server, at a path."""

    def __init__(self, session: Session, path: str) -> None:
        self._session = session
        self._path = path

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._path}>"


def run_to_end(step: Coroutine[Any, Any, Value]) -> Value:
    try:
        step.send(None)
    except StopIteration as stop:
        value: Value = stop.value
        return value
    raise RuntimeError("a blocking call tried to wait for an event loop")


def _iterate(items: AsyncGenerator[Value]) -> Generator[Value]:
    try:
        while True:
            yield run_to_end(anext(items))
    except StopAsyncIteration:
        return
    finally:
        run_to_end(items.aclose())


def _bound(function: Callable[..., Any], handle: Handle[Any] | None, block: Callable[[Any], Any]) -> Any:
    if handle is None:
        return function
    method = function.__get__(handle)
    if not handle._session.transport.blocks:
        return method
    return functools.wraps(method)(lambda *arguments, **named: block(method(*arguments, **named)))


class operation(Generic[Arguments, Value]):
    def __init__(self, function: Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Value]]) -> None:
        self._function = function

    @overload
    def __get__(self, handle: None, owner: type) -> Self: ...
    @overload
    def __get__(self, handle: Handle[Blocking], owner: type) -> Callable[Arguments, Value]: ...
    @overload
    def __get__(self, handle: Handle[Awaited], owner: type) -> Callable[Arguments, Coroutine[Any, Any, Value]]: ...
    def __get__(self, handle: Handle[Any] | None, owner: type) -> Any:
        return _bound(self._function, handle, run_to_end)


class iteration(Generic[Arguments, Value]):
    def __init__(self, function: Callable[Concatenate[Any, Arguments], AsyncGenerator[Value]]) -> None:
        self._function = function

    @overload
    def __get__(self, handle: None, owner: type) -> Self: ...
    @overload
    def __get__(self, handle: Handle[Blocking], owner: type) -> Callable[Arguments, Generator[Value]]: ...
    @overload
    def __get__(self, handle: Handle[Awaited], owner: type) -> Callable[Arguments, AsyncGenerator[Value]]: ...
    def __get__(self, handle: Handle[Any] | None, owner: type) -> Any:
        return _bound(self._function, handle, _iterate)
