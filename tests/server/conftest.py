import pytest

from tests.server.support import TOKEN, client_for, serving


@pytest.fixture(scope="package")
def client(tmp_path_factory):
    """Shared, since a worker takes a second to start. Tests keep apart by using errors of their own."""
    with client_for(tmp_path_factory.mktemp("site"), upload_mb=4, corpus=()) as running:
        yield running


@pytest.fixture(scope="package")
def prefixed_server(tmp_path_factory):
    """The real command, with a token and the prefix /triage. Gives its address without the prefix."""
    with serving(tmp_path_factory.mktemp("prefixed"), "--prefix", "/triage", TRIAGE_TOKEN=TOKEN) as (address, _):
        yield address.removesuffix("/triage")
