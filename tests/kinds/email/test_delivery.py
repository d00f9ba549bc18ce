"""How each end of a conversation is judged."""

import itertools

import pytest

from surefoot import Fail, Snooze, Uncertain
from surefoot.kinds.email import smtp
from tests.kinds.email.servers import HANG_UP, LOGIN, SILENCE, Scripted, mailpit
from tests.support.servers import free_port
from tests.support.waiting import until


@pytest.mark.usefixtures("remote")
@pytest.mark.parametrize(("scheme", "option"), [("smtp", "--smtp-require-starttls"), ("smtps", "--smtp-require-tls")])
def test_a_distant_server_must_prove_its_name(authority, send, tmp_path, monkeypatch, scheme, option):
    with mailpit(tmp_path, authority.issue_cert("mail.example"), option) as server:
        monkeypatch.setenv("SUREFOOT_SMTP_URL", f"{scheme}://{LOGIN}@other.example:{server.port}")
        with pytest.raises(Fail, match=r"^smtp_insecure: .*mismatch"):
            send(attempt=1)

        monkeypatch.setenv("SUREFOOT_SMTP_URL", f"{scheme}://{LOGIN}@mail.example:{server.port}")
        send()

        monkeypatch.delenv("SSL_CERT_FILE")
        with pytest.raises(Fail, match=r"^smtp_insecure: .*verify failed"):
            send(attempt=1)
        assert len(server.messages()) == 1


@pytest.mark.usefixtures("remote")
@pytest.mark.parametrize("host", ["mail.example", "localhost.example"])
def test_a_distant_server_without_tls_is_told_nothing(send, monkeypatch, host):
    with Scripted({"EHLO": "250-hello\r\n250 AUTH PLAIN"}) as server:
        monkeypatch.setenv("SUREFOOT_SMTP_URL", f"smtp://{LOGIN}@{host}:{server.port}")
        with pytest.raises(Fail, match=r"^smtp_insecure: .*STARTTLS"):
            send(attempt=1)
    assert {command.split()[0].upper() for command in server.commands} - {"QUIT"} == {"EHLO"}


@pytest.mark.parametrize(("login", "code"), [("forms:s3cret@", "login_refused"), ("", "sender_refused")])
def test_a_wrong_login_fails(inbox, send, monkeypatch, login, code):
    monkeypatch.setenv("SUREFOOT_SMTP_URL", f"smtp://{login}127.0.0.1:{inbox.port}")
    with pytest.raises(Fail, match=f"^{code}: ") as failure:
        send(attempt=1)
    assert "s3cret" not in str(failure.value)


def test_one_refused_recipient_stops_the_message_for_all(inbox, send):
    with pytest.raises(Fail, match=r"^recipient_refused: to\.1: lost@elsewhere\.example was refused \(550 .*Nobody"):
        send(to=["sales@example.com", "lost@elsewhere.example"], attempt=1)
    assert not inbox.messages()


@pytest.mark.parametrize(
    ("script", "verdict", "code"),
    [
        ({"": "554 no service"}, Fail, "smtp_refused"),
        ({"MAIL": "550 not you"}, Fail, "sender_refused"),
        ({"MAIL": "552 too big"}, Fail, "too_large"),
        ({"RCPT TO:<a": "450 later", "RCPT TO:<b": "550 unknown"}, Fail, "recipient_refused"),
        ({"RCPT TO:<a": "550 unknown", "RCPT TO:<b": HANG_UP}, Fail, "recipient_refused"),
        ({"DATA": "554 no"}, Fail, "message_refused"),
        ({".": "554 spam"}, Fail, "message_refused"),
        ({"": "421 busy"}, Snooze, "smtp_refused"),
        ({"RCPT TO:<b": "450 greylisted"}, Snooze, "recipient_refused"),
        ({"RCPT TO:<b": "552 too many recipients"}, Snooze, "recipient_refused"),
        ({"RCPT TO:<a": "550 unknown", "RCPT TO:<b": "552 too many recipients"}, Fail, "recipient_refused"),
        ({".": "552 too big"}, Fail, "message_refused"),
        ({".": "451 later"}, Snooze, "message_refused"),
        *(({command: HANG_UP}, Snooze, "smtp_unreachable") for command in ("", "EHLO", "MAIL", "RCPT", "DATA")),
        ({"": SILENCE}, Snooze, "smtp_unreachable"),
        ({".": HANG_UP}, Uncertain, "smtp_no_answer"),
        ({".": SILENCE}, Uncertain, "smtp_no_answer"),
        ({".": "nonsense"}, Uncertain, "smtp_no_answer"),
        ({".": "250 " + "x" * 9000}, Uncertain, "smtp_no_answer"),
    ],
)
def test_each_fault_has_its_verdict(send, monkeypatch, script, verdict, code):
    if SILENCE in script.values():
        monkeypatch.setattr(smtp, "VERDICT_SECONDS" if "." in script else "STEP_SECONDS", 0.3)
    with Scripted(script) as server:
        monkeypatch.setenv("SUREFOOT_SMTP_URL", server.url)
        with pytest.raises(verdict) as caught:
            send(to=["a@example.com", "b@example.com"], attempt=1)
    assert (caught.value.__cause__ if verdict is Snooze else caught.value).code == code
    assert "." in script or not server.messages


@pytest.mark.parametrize("script", [{"RCPT": "550 unknown"}, {".": "451 later"}])
def test_a_refusal_is_answered_with_quit(send, monkeypatch, script):
    with Scripted(script) as server:
        monkeypatch.setenv("SUREFOOT_SMTP_URL", server.url)
        with pytest.raises(Fail):
            send()
        until(lambda: server.commands[-1].upper() == "QUIT")


def test_a_connection_lost_before_the_end_of_the_message_is_tried_again(send, files, monkeypatch):
    more_than_the_buffers_hold = files.put(bytes(12 * 2**20))
    with Scripted({"body": HANG_UP}) as server:
        monkeypatch.setenv("SUREFOOT_SMTP_URL", server.url)
        with pytest.raises(Snooze):
            send(attachments=[more_than_the_buffers_hold], attempt=1)


def test_a_connection_lost_after_acceptance_is_a_success(send, monkeypatch):
    with Scripted({"QUIT": HANG_UP}) as server:
        monkeypatch.setenv("SUREFOOT_SMTP_URL", server.url)
        assert send(attempt=1).encode() in server.messages[0]


def test_an_unreachable_server_is_tried_for_a_day(send, monkeypatch):
    monkeypatch.setenv("SUREFOOT_SMTP_URL", f"smtp://127.0.0.1:{free_port()}")

    def outcome(attempt):
        with pytest.raises((Snooze, Fail)) as caught:
            send(attempt=attempt)
        return caught.value

    pauses = [s.seconds for s in itertools.takewhile(lambda s: isinstance(s, Snooze), map(outcome, range(1, 200)))]
    assert pauses[:3] == [2, 4, 8]
    assert 24 * 3600 <= sum(pauses) < 24.5 * 3600
    assert str(outcome(len(pauses) + 1)).startswith("smtp_unreachable: gave up after 24 hours")
    assert outcome(len(pauses) + 2).seconds == 2, "a person's retry starts again"
    assert outcome(None).code == "smtp_unreachable"


@pytest.mark.parametrize(
    "url",
    [
        "",
        "mail.example:25",
        "http://user:s3cret@mail.example",
        "smtp://user:s3cret/x@mail.example",
        "smtp://user:s3cret@mail.example:port",
        "smtp://user:s3cret@mail..example",
        "smtp://user:s3cret%C5%81@mail.example",
        "smtp://user:s3cret@mail.example?tls=off",
    ],
)
def test_a_bad_url_fails_without_being_repeated(send, monkeypatch, url):
    monkeypatch.setattr(smtp, "deliver", lambda *_: pytest.fail("the URL was accepted"))
    monkeypatch.setenv("SUREFOOT_SMTP_URL", url)
    with pytest.raises(Fail, match=r"^not_configured: .*SUREFOOT_SMTP_URL") as failure:
        send(attempt=1)
    assert "s3cret" not in str(failure.value)
