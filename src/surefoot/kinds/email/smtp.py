"""One SMTP conversation, which knows at each point whether the message can have gone out.

A server takes a message only at the line with a single dot that ends it. Until that is written, nothing was sent.
"""

import re
import smtplib
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from surefoot import Fail, Uncertain
from surefoot.kinds.email.message import Mail
from surefoot.kinds.email.server import URL_VARIABLE, Server

STEP_SECONDS = 60
VERDICT_SECONDS = 600  # as RFC 5321 advises, since giving up here leaves a doubt
_FAREWELL_SECONDS = 2
_CHUNK_BYTES = 2**16  # each has a timeout of its own, so a slow link can carry a large message

Reply = tuple[int, bytes | str]


class NotNow(Exception):
    """Nothing was sent, and a later try may succeed."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message


def deliver(server: Server, mail: Mail, content: bytes) -> None:
    """Raises `NotNow` or `Fail` if nothing was sent, and `Uncertain` if that is unknown."""
    try:
        with _connected(server) as client:
            _secure(client, server)
            _log_in(client, server)
            _address(client, mail, len(content))
            _transmit(client, content)
            _conclude(client, mail)
    except smtplib.SMTPResponseException as error:
        raise _refusal("smtp_refused", f"{server} refused the session", (error.smtp_code, error.smtp_error)) from None
    except OSError as error:
        if isinstance(error, ssl.SSLError) and error.errno == ssl.SSL_ERROR_SSL:  # rather than a lost connection
            raise Fail(
                "smtp_insecure",
                f"TLS with {server} failed ({error}); check the scheme, host and port of {URL_VARIABLE}, "
                "and name a private authority's certificate in SSL_CERT_FILE",
            ) from None
        raise NotNow("smtp_unreachable", f"{server}: {error}") from None


@contextmanager
def _connected(server: Server) -> Iterator[smtplib.SMTP]:
    client = (
        smtplib.SMTP_SSL(server.host, server.port, timeout=STEP_SECONDS, context=ssl.create_default_context())
        if server.implicit_tls
        else smtplib.SMTP(server.host, server.port, timeout=STEP_SECONDS)
    )
    try:
        yield client
    except (Fail, NotNow):
        _take_leave(client)
        raise
    else:
        _take_leave(client)
    finally:
        with suppress(OSError):  # an error here must not pass for "nothing was sent"
            client.close()


def _take_leave(client: smtplib.SMTP) -> None:
    """RFC 5321 asks for this even after a refusal. The verdict stands, whatever happens now."""
    if client.sock:
        with suppress(OSError):
            client.sock.settimeout(_FAREWELL_SECONDS)
            client.quit()


def _secure(client: smtplib.SMTP, server: Server) -> None:
    client.ehlo_or_helo_if_needed()
    if server.implicit_tls:
        return
    if client.has_extn("starttls"):
        context = ssl.create_default_context()
        if server.is_loopback:  # a local server may insist on TLS, but seldom has a certificate for "localhost"
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        client.starttls(context=context)
        client.ehlo_or_helo_if_needed()
    elif not server.is_loopback:
        raise Fail("smtp_insecure", f"{server} does not offer STARTTLS; use a port that does, or smtps://")


def _log_in(client: smtplib.SMTP, server: Server) -> None:
    if not server.user:
        return
    what = f"{server} refused the user and password of {URL_VARIABLE}"
    try:
        client.login(server.user, server.password)
    except smtplib.SMTPResponseException as error:
        raise _refusal("login_refused", what, (error.smtp_code, error.smtp_error)) from None
    except smtplib.SMTPServerDisconnected:
        raise
    except smtplib.SMTPException as error:  # it offers no way to log in that we know
        raise Fail("login_refused", f"{what}: {error}") from None


def _address(client: smtplib.SMTP, mail: Mail, size: int) -> None:
    """Go on only if every recipient is accepted, so that none is left out quietly and a retry repeats nothing."""
    announced = f" SIZE={size}" if client.has_extn("size") else ""
    if (reply := client.docmd("MAIL", f"FROM:<{mail.sender.address}>{announced}"))[0] != 250:
        if reply[0] == 552:
            raise _refusal("too_large", f"attachments: the server refused a message of {size:,} bytes", reply)
        raise _refusal("sender_refused", f"from: the server refused {mail.sender.address}", reply)
    refused: list[tuple[str, Reply]] = []
    try:
        for box in mail.recipients:
            if (reply := client.docmd("RCPT", f"TO:<{box.address}>"))[0] not in (250, 251):
                refused.append((f"{box.field}: {box.address}", reply))
    except OSError:
        if not refused:  # some servers hang up after a refusal
            raise
    if refused:
        details = "; ".join(f"{who} was refused ({_said(reply)})" for who, reply in refused)
        verdict = Fail if any(_is_final_for_recipient(reply) for _, reply in refused) else NotNow
        raise verdict("recipient_refused", f"{details}. Nobody was sent the message")


def _transmit(client: smtplib.SMTP, content: bytes) -> None:
    if (reply := client.docmd("DATA"))[0] != 354:
        raise _refusal("message_refused", "the server refused the message", reply)
    stuffed = re.sub(rb"(?m)^\.", b"..", content)
    for start in range(0, len(stuffed), _CHUNK_BYTES):
        client.send(stuffed[start : start + _CHUNK_BYTES])


def _conclude(client: smtplib.SMTP, mail: Mail) -> None:
    doubt = f"look for {mail.id} in the server's log, then resolve the job"
    connection = client.sock
    assert connection
    connection.settimeout(VERDICT_SECONDS)
    try:
        reply = client.docmd(".")
    except OSError as error:
        raise Uncertain("smtp_no_answer", f"the message went out, and no answer came ({error}): {doubt}") from None
    if 400 <= reply[0] < 600:
        raise _refusal("message_refused", "the server refused the message", reply)
    if not 200 <= reply[0] < 300:
        raise Uncertain("smtp_no_answer", f"the message went out, and the answer was {_said(reply)}: {doubt}")


def _refusal(code: str, what: str, reply: Reply) -> Fail | NotNow:
    return (Fail if _is_final(reply) else NotNow)(code, f"{what} ({_said(reply)})")


def _is_final(reply: Reply) -> bool:
    return reply[0] >= 500


def _is_final_for_recipient(reply: Reply) -> bool:
    """RFC 5321, 4.5.3.1.10: older servers say 552 for 452, too many recipients, so a client takes it as temporary."""
    return _is_final(reply) and reply[0] != 552


def _said(reply: Reply) -> str:
    code, text = reply
    return f"{code} {' '.join((text if isinstance(text, str) else text.decode(errors='replace')).split())[:300]}"
