import os

import pytest

from core.toy_workspace import ToyWorkspace
from rules.web_server import WebServer


@pytest.fixture
def toy(tmp_path):
    workspace = ToyWorkspace(tmp_path)
    workspace.environment.update(NETRC=os.devnull, no_proxy="*", HF_TOKEN="", HF_TOKEN_PATH=os.devnull)
    return workspace


@pytest.fixture
def server():
    with WebServer() as running:
        yield running
