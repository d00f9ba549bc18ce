import socket

import pytest
import trustme

from surefoot import Files
from surefoot.kinds import email
from tests.kinds.email.servers import LOGIN, mailpit, mailpit_program


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture(scope="session")
def starttls_server(authority, tmp_path_factory):
    certificate = authority.issue_cert("mail.example")
    with mailpit(tmp_path_factory.mktemp("mailpit"), certificate, "--smtp-require-starttls") as server:
        yield server


@pytest.fixture
def inbox(starttls_server, monkeypatch):
    """An empty Mailpit, at SUREFOOT_SMTP_URL."""
    starttls_server.request("messages", "DELETE")
    monkeypatch.setenv("SUREFOOT_SMTP_URL", f"smtp://{LOGIN}@127.0.0.1:{starttls_server.port}")
    return starttls_server


@pytest.fixture
def remote(authority, tmp_path, monkeypatch):
    """Trust the authority, and lead every host name to loopback: the client then takes our servers for distant ones."""
    mailpit_program()  # its download needs the machine's own authorities
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: look_up("127.0.0.1", *rest))


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path / "store")


@pytest.fixture
def send(files):
    usual = {"sender": "forms@example.com", "to": "sales@example.com", "subject": "Offer", "text": "Hello"}
    return lambda **given: email.send(files, **usual | given)
