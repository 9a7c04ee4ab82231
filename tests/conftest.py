import pytest
from launching import Launcher


@pytest.fixture
def ddenn(tmp_path):
    """Runs commands in the test's own folder, and ends those that the test leaves behind."""
    with Launcher(tmp_path) as launcher:
        yield launcher
