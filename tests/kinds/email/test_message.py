"""What arrives, as Mailpit reads it."""

import pytest

from surefoot import Fail
from tests.kinds.email.servers import Scripted

ENCODED_WORD = "=?utf-8?q?a=0D=0ABcc=3A_spy=40example=2Ecom?="


def addresses(message, header):
    return [(box["Name"], box["Address"]) for box in message[header]]


def test_a_whole_message_arrives(inbox, send, files):
    contents = {"offer.pdf": bytes(range(256)), 'żółć; "a".txt': b"a\nb\r\n", "=?utf-8?q?b?=.eml": b"c"}
    message_id = send(
        sender="Biuro Łódź <forms@example.com>",
        to=["Sales, East <east@example.com>", r'"West \"W\" @ home" <west@example.com>'],
        cc="o'clock+tag@bücher.example",
        bcc=["audit@example.com"],
        reply_to="help@example.com",
        text="Zażółć\n.\n..\nFrom here\n" + "x" * 2000 + "\n",
        html="<p>Привет</p>\n",
        attachments=[files.put(content, name=name) for name, content in contents.items()],
    )
    [message] = inbox.messages()
    assert f"<{message['MessageID']}>" == message_id
    assert message["From"] == {"Name": "Biuro Łódź", "Address": "forms@example.com"}
    assert addresses(message, "To") == [("Sales, East", "east@example.com"), ('West "W" @ home', "west@example.com")]
    assert addresses(message, "Cc") == [("", "o'clock+tag@xn--bcher-kva.example")]
    assert addresses(message, "Bcc") == [("", "audit@example.com")]
    assert addresses(message, "ReplyTo") == [("", "help@example.com")]
    assert message["Text"] == "Zażółć\r\n.\r\n..\r\nFrom here\r\n" + "x" * 2000 + "\r\n"
    assert message["HTML"] == "<p>Привет</p>\r\n"
    parts = message["Attachments"]
    assert [inbox.request(f"message/{message['ID']}/part/{part['PartID']}") for part in parts] == [*contents.values()]
    assert [part["ContentType"] for part in parts] == ["application/pdf", "text/plain", "application/octet-stream"]
    assert [part["FileName"] for part in parts[:2]] == [*contents][:2]


@pytest.mark.parametrize(("text", "html"), [(None, "<p>Hello</p>"), (None, None)])
def test_either_body_may_be_absent(inbox, send, text, html):
    send(text=text, html=html)
    [message] = inbox.messages()
    assert message["HTML"].strip() == (html or "")


def test_an_encoded_word_in_a_subject_stays_text(inbox, send):
    send(subject=ENCODED_WORD)
    [message] = inbox.messages()
    assert (message["Subject"], message["Bcc"]) == (ENCODED_WORD, [])


@pytest.mark.parametrize(
    "text",
    ["Bcc: (a), b; \\c", "Привет " * 40 + "мир", "x" * 350],
    ids=["punctuation", "long", "one word"],
)
def test_header_text_stays_text(inbox, send, text):
    send(subject=text, to=f"{text} <sales@example.com>")
    [message] = inbox.messages()
    assert message["Subject"] == text
    assert addresses(message, "To") == [(text, "sales@example.com")]
    assert not message["Bcc"]


def test_the_wire_has_short_ascii_lines_and_no_bcc(send, files, monkeypatch):
    with Scripted() as server:
        monkeypatch.setenv("SUREFOOT_SMTP_URL", server.url)
        send(
            to=[f"Ł{number} <team{number}@example.com>" for number in range(98)],
            cc="team0@example.com",
            bcc="audit@example.com",
            subject="Ж" * 900,
            text="a\r.\rb\n.\nc\0" + "Ж" * 2000,
            attachments=[files.put(b"", name="Ж" * 127)],
        )
    [content] = server.messages
    assert content.isascii()
    assert b"audit" not in content
    assert all(len(line) <= 998 and not {*line} & {*b"\r\n\0"} for line in content.split(b"\r\n"))
    assert sum(command.startswith("RCPT") for command in server.commands) == 99


@pytest.mark.parametrize(
    ("given", "failure"),
    [
        ({"subject": "Offer\r\nBcc: spy@example.com"}, "bad_header: subject"),
        ({"subject": "Offer\u2028more"}, "bad_header: subject"),
        ({"subject": "x" * 901}, "bad_header: subject"),
        ({"sender": "Forms\nBcc: spy <forms@example.com>"}, "bad_header: from"),
        ({"to": ["sales@example.com", "a@example.com>\r\nRCPT TO:<spy@example.com"]}, "bad_header: to.1"),
        ({"to": "a@example.com, b@example.com"}, "bad_address: to"),
        ({"to": "a@example.com, B <b@example.com>"}, "bad_address: to"),
        ({"to": "=?utf-8?q?spy?=@example.com"}, "bad_address: to"),
        ({"to": f"{ENCODED_WORD} <sales@example.com>"}, "bad_address: to"),
        ({"cc": "sales"}, "bad_address: cc"),
        ({"bcc": "łódź@example.com"}, "bad_address: bcc"),
        ({"reply_to": "a@straße.example"}, "bad_address: reply_to"),
        ({"to": []}, "bad_address: to"),
        ({"bcc": [f"team{number}@example.com" for number in range(100)]}, "bad_address: to"),
        ({"attachments": ["absent.pdf"]}, "file_missing: attachments.0"),
        ({"attachments": ["../outside.pdf"]}, "path_refused: attachments.0"),
    ],
)
def test_bad_input_fails_and_names_the_field(inbox, send, given, failure):
    with pytest.raises(Fail, match=f"^{failure}: "):
        send(**given)
    assert not inbox.messages()


def test_attachments_are_limited_in_all(inbox, send, files):
    with pytest.raises(Fail, match=r"^too_large: attachments\.1: "):
        send(attachments=[files.put(bytes(13 * 2**20))] * 2)
