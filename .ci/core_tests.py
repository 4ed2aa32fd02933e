"""A pytest plugin that selects the core tests: all but the slow ones and those that need a server.

It goes by what a test uses and not by its folder, so a new or a moved test needs no entry here.
"""

SLOW_MARKERS = {"hypothesis", "slow"}
SLOW_FIXTURES = {"browser", "mongodb_server", "postgres_server", "release"}
# A fixture that picks its database by a parameter shows the server only in the test's name.
SLOW_WORDS = ("mongodb", "postgres", "pgbouncer", "redis", "pathological", "benchmark")


def is_core(item):
    markers = {marker.name for marker in item.iter_markers()}
    return "core" in markers or not (
        markers & SLOW_MARKERS
        or SLOW_FIXTURES.intersection(item.fixturenames)
        or any(word in item.nodeid.lower() for word in SLOW_WORDS)
        # Another Python process takes seconds to import the agent framework.
        or "subprocess" in item.function.__code__.co_names
    )


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not is_core(item)])
    items[:] = filter(is_core, items)
