from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings
from oracles import Recording
from support import OLD_CONTENT, generate_zipf_lines, list_files

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--oracles", choices=["verify", "record"], help="see scripts/oracles")


def pytest_collection_modifyitems(config, items):
    """--oracles selects the tests that use an oracle. The default is all but the live ones."""

    def is_selected(item):
        is_live = item.get_closest_marker("live_oracle") is not None
        return is_live or "oracle" in item.fixturenames if config.option.oracles else not is_live

    config.hook.pytest_deselected(items=[item for item in items if not is_selected(item)])
    items[:] = filter(is_selected, items)


def pytest_terminal_summary(terminalreporter, config):
    if not config.option.oracles:
        terminalreporter.write_line(
            "gensim, KenLM and fastText were replayed from tests/data/oracles/. "
            "scripts/oracles verify runs them live, with the tests marked live_oracle."
        )


@pytest.fixture(scope="session")
def recording(request):
    with closing(Recording(request.config.option.oracles)) as recording:
        yield recording


@pytest.fixture
def oracle(request, recording):
    recording.is_recorded = request.node.get_closest_marker("live_oracle") is None
    return recording


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Run each test in an empty directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def corpus(tmp_path):
    path = tmp_path / "corpus.txt"
    path.write_text(generate_zipf_lines(20_000), encoding="utf-8")
    return path


@pytest.fixture
def old_output(corpus):
    """Write v.bin, and check after the test that it is unchanged and no file was added."""
    Path("v.bin").write_bytes(OLD_CONTENT)
    yield
    assert Path("v.bin").read_bytes() == OLD_CONTENT
    assert list_files() == ["corpus.txt", "v.bin"]
