"""Sessions that serve one table after another. A new server process pays for every page that it first touches."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from resources.postgres.session import Server, Session, StatementError

_BUFFERS = "temp_buffers"


class Pool:
    def __init__(self, server: Server, size: int) -> None:
        self._server = server
        self._size = size
        self._idle: list[tuple[Mapping[str, str], Session, ExitStack]] = []
        self._guard = threading.Lock()

    @contextmanager
    def session(self, settings: Mapping[str, str]) -> Iterator[Session]:
        """Lends a session that has these settings. One whose block raises is not used again."""
        with ExitStack() as closing:
            with self._guard:
                place = next((n for n, (its, _, _) in enumerate(self._idle) if its == settings), None)
                idle = None if place is None else self._idle.pop(place)
            if idle:
                _, session, opened = idle
                closing.enter_context(opened)
            else:
                session = closing.enter_context(self._server.session())
                session.configure({name: value for name, value in settings.items() if name != _BUFFERS})
                session.commit()
                if _BUFFERS in settings:
                    # Behind a pooler, an earlier client of the same server process may have fixed it for good.
                    with suppress(StatementError), session.savepoint():
                        session.configure({_BUFFERS: settings[_BUFFERS]})
                    session.commit()
            yield session
            session.rollback()
            with self._guard:
                self._idle.append((settings, session, closing.pop_all()))
                self._close(keep=self._size)

    def close(self) -> None:
        with self._guard:
            self._close(keep=0)

    def _close(self, keep: int) -> None:
        while len(self._idle) > keep:
            self._idle.pop(0)[2].close()
