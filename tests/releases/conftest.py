"""Each release and today's code, side by side in a process each."""

import io
import os
import subprocess
import tarfile

import pytest

from tests.releases.worker import ROOT, Worker

# The commit of each release, oldest first. A new release needs only a line here.
RELEASES = [
    "ca63351",
]


def extract(commit, folder):
    """Writes the tree of a commit into the folder, or skips the test if git does not have it."""
    # Without its tests, the release's tree cannot hide today's `tests` package from the worker.
    command = ["git", "-C", ROOT, "archive", commit, "--", ".", ":(exclude)tests"]
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (FileNotFoundError, subprocess.CalledProcessError):
        reason = f"git cannot read release {commit}; in a shallow clone, `git fetch --unshallow`"
        if os.environ.get("CI"):
            pytest.fail(f"{reason}. CI may not skip its tests.")
        pytest.skip(reason)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        # Python has the filters from 3.11.4 on, and from 3.12 on warns if none is chosen.
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(folder)


@pytest.fixture(scope="package", params=RELEASES)
def commit(request):
    return request.param


@pytest.fixture(scope="package")
def release(commit, tmp_path_factory):
    """A process that runs the code of one release."""
    tree = tmp_path_factory.mktemp(commit)
    extract(commit, tree)
    with Worker(tree) as worker:
        yield worker


@pytest.fixture(scope="package")
def today(commit):
    """A process that runs the code of this checkout.

    Each release gets a new one, because its examples change global state, such as the tracer.
    """
    with Worker(ROOT) as worker:
        yield worker
