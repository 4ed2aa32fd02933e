"""Opens real checkpointers and LangGraph stores on throwaway databases."""

import warnings

from tests.sources.redis_stand_in import on_stand_in


def open_backend(kind, request, runner, stack):
    """Returns an empty backend of a class, which `stack` closes. An async one needs `runner`."""
    name = kind.__name__
    if "Redis" in name:
        backend = on_stand_in(kind)
        runner.run(backend.asetup()) if name.startswith("Async") else backend.setup()
        return backend
    if "MongoDB" in name:
        server = request.getfixturevalue("mongodb_server")
        database = stack.enter_context(server.database())
        return stack.enter_context(kind.from_conn_string(server.url(), database))
    if not hasattr(kind, "from_conn_string"):
        return kind()
    address = str(request.getfixturevalue("tmp_path") / "checkpoints.db")
    if "Postgres" in name:
        address = request.getfixturevalue("postgres_url")
    opening = kind.from_conn_string(address)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\w*ShallowPostgresSaver is deprecated")
        if name.startswith("Async"):
            backend = runner.run(opening.__aenter__())
            stack.callback(lambda: runner.run(opening.__aexit__(None, None, None)))
            runner.run(backend.setup())
        else:
            backend = stack.enter_context(opening)
            backend.setup()
    return backend
