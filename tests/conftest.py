import signal
import threading
import time
from pathlib import Path

import gymnasium
import pytest
from hypothesis import HealthCheck, settings

import ptql

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A background job ignores Ctrl-C, and the tests that press it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Gymnasium renumbers its environments, and the tests name the newest."""
    try:
        return (yield)
    except (gymnasium.error.VersionNotFound, AssertionError) as error:
        if "Environment version" in str(error):
            pytest.skip(f"Gymnasium {gymnasium.__version__} lacks this environment")
        raise


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public MDPs, which is not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public MDPs are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def public_models(shared_data):
    folders = shared_data / "craam2", shared_data / "dra-q-la"
    files = [file for each in folders for file in each.glob("*.csv") if "info" not in file.name]
    assert files
    return sorted(files)


@pytest.fixture(params=ptql.cpu.available())
def cpu_path(request):
    """Run the test once on each CPU path."""
    with ptql.cpu.use(request.param):
        yield request.param


@pytest.fixture
def interrupt_after():
    """Press Ctrl-C once the process has used so many more seconds of CPU."""
    over, watchers = threading.Event(), []

    def watch(due):
        while not over.wait(0.005):
            if time.process_time() >= due:
                return signal.raise_signal(signal.SIGINT)

    def start(seconds):
        watchers.append(threading.Thread(target=watch, args=[time.process_time() + seconds]))
        watchers[-1].start()

    yield start
    over.set()
    for watcher in watchers:
        watcher.join()
