"""Sealing with key pairs, and the envelope."""

import asyncio
import base64
import json
import subprocess
import sys

import pytest

from surefoot import sealing
from surefoot._db.session import blocking
from surefoot.errors import ConfigurationError, InvalidInput, Sealed
from tests.support.sealing import NO_KEYS, Keys, use

# Never change these: they stand for what is in users' databases.
STORED_PRIVATE = "sfsec_bca483e4_cd5da4c83ccd22fefe5d43864493910e081b0b9ead256727619563f2bae7be79"
STORED_PUBLIC = "sfpub_bca483e4_424af25ff5ef8f00ba263e965146e0094c51707d1101d7588cb0404e7373a279"
STORED_TEXT = (
    '{"$sealed":{"v":1,"key":"bca483e4","data":'
    '"ptS2gUU73ibV+JY8oOKxFMIkNczwXyWrpEZ3Z5QgQXQIeMKHK3mOsNwxdm2R8Fvs4xO0SeS1evQZUezG2CVdiWHKNA=="}}'
)
STORED_BYTES = (
    '{"$sealed":{"v":1,"key":"bca483e4","bytes":true,"data":'
    '"QkEkNXAEoghZ00LKjx8i2ansOpG3c6OPcMhruM9OMzm0vbzw+QMlg9A7MZakPJnig84="}}'
)


def altered(**fields):
    return json.dumps({"$sealed": json.loads(STORED_TEXT)["$sealed"] | fields})


def test_stored_keys_and_envelopes_still_work(monkeypatch):
    use(monkeypatch, {"SUREFOOT_PRIVATE_KEY": STORED_PRIVATE, "SUREFOOT_PUBLIC_KEY": STORED_PUBLIC})
    assert sealing.unseal(STORED_TEXT) == '{"name":"Zoë ☃"}'
    assert sealing.unseal(STORED_BYTES) == b"\0\xff"
    assert sealing.seal("new").startswith('{"$sealed":{"v":1,"key":"bca483e4","data":"')


@pytest.mark.parametrize("data", ["", "a\0\n\x1e\ud800🙂", b"", bytes(range(256)), "x" * 2**20], ids=len)
def test_a_producer_seals_what_only_a_worker_opens(keys, monkeypatch, data):
    use(monkeypatch, keys.producer)
    envelope = sealing.seal(data)
    assert sealing.is_sealed(envelope)
    assert envelope.isascii()
    assert envelope.isprintable()
    assert envelope != sealing.seal(data)
    with pytest.raises(Sealed, match="set SUREFOOT_PRIVATE_KEY"):
        sealing.unseal(envelope)

    use(monkeypatch, keys.worker)
    assert sealing.why_closed() is None
    assert sealing.unseal(envelope) == sealing.unseal(envelope.encode()) == data


def test_a_private_key_alone_seals_too_in_sync_and_async_code(keys, monkeypatch):
    use(monkeypatch, keys.worker)
    assert blocking(sealing.open(blocking(sealing.sealer(awaited=False)).seal("a"), awaited=False)) == "a"
    assert asyncio.run(sealing.aunseal(asyncio.run(sealing.aseal(b"b")))) == b"b"


def test_the_first_key_seals_and_all_open(monkeypatch):
    old, new = Keys(), Keys()
    use(monkeypatch, old.producer)
    before = sealing.seal("before")
    use(monkeypatch, {"SUREFOOT_PRIVATE_KEY": f" {new.private}, {old.private}\n"})
    after = sealing.seal("after")
    assert [sealing.unseal(before), sealing.unseal(after)] == ["before", "after"]

    use(monkeypatch, new.worker)
    assert sealing.unseal(after) == "after"
    with pytest.raises(Sealed, match=f"sealed for key {old.id}, and SUREFOOT_PRIVATE_KEY holds only {new.id}"):
        sealing.unseal(before)


def test_without_a_key_nothing_is_sealed(monkeypatch):
    use(monkeypatch, NO_KEYS)
    assert "SUREFOOT_PRIVATE_KEY" in sealing.why_closed()
    with pytest.raises(ConfigurationError, match=r"no key to seal with.*surefoot init"):
        sealing.seal("text")


@pytest.mark.parametrize(
    ("variable", "value", "fault"),
    [
        ("SUREFOOT_PUBLIC_KEY", STORED_PRIVATE, "is a private key"),
        ("SUREFOOT_PUBLIC_KEY", STORED_PUBLIC[:-1] + "0", "has a wrong character"),
        ("SUREFOOT_PUBLIC_KEY", STORED_PUBLIC[:-2], "is not a key"),
        ("SUREFOOT_PRIVATE_KEY", STORED_PUBLIC, "is a public key"),
        ("SUREFOOT_PRIVATE_KEY", STORED_PRIVATE.replace("3ccd", "3ccc"), "has a wrong character"),
        ("SUREFOOT_PRIVATE_KEY", f'"{STORED_PRIVATE}"', "is not a key"),
        ("SUREFOOT_PRIVATE_KEY", f"{STORED_PRIVATE},{STORED_PRIVATE[15:]}", "key 2 of"),
        ("SUREFOOT_PRIVATE_KEY", ",", "is not a key"),
    ],
)
def test_a_bad_key_is_named_and_never_shown(monkeypatch, variable, value, fault):
    use(monkeypatch, {variable: value})
    with pytest.raises(ConfigurationError, match=fault) as sealing_error:
        sealing.seal("text")
    with pytest.raises(Sealed) as opening_error:
        sealing.unseal(STORED_TEXT)
    assert variable in str(sealing_error.value)
    assert sealing.why_closed() in str(opening_error.value)
    for error in (sealing_error, opening_error):
        assert STORED_PRIVATE[30:40] not in str(error.value)
        assert STORED_PUBLIC[30:40] not in str(error.value)


@pytest.mark.parametrize(
    "envelope",
    [
        "",
        "plain",
        "[]",
        '{"$sealed":"x"}',
        '{"$sealed":' + "[" * 100_000,
        b"\xff",
        STORED_TEXT[:-9],
        STORED_TEXT.replace("ptS2", "ptS3"),
        STORED_TEXT.replace("HKNA", "HKMA"),
        STORED_BYTES.replace('"bytes":true,', ""),
        altered(v="1"),
        altered(data=""),
        altered(data="ü"),
        altered(data=7),
        altered(data=base64.b64encode(bytes(64)).decode()),
        altered(key="\x1b[2J"),
        altered(vault="transit/../sys/seal", wrapped="vault:v1:AAAA"),
        altered(vault="transit/a"),
    ],
    ids=lambda envelope: ascii(envelope[-30:]),
)
def test_a_damaged_envelope_is_invalid_input(monkeypatch, envelope):
    use(monkeypatch, {"SUREFOOT_PRIVATE_KEY": STORED_PRIVATE})
    with pytest.raises(InvalidInput, match="damaged"):
        sealing.unseal(envelope)


def test_a_later_format_is_not_taken_for_damage(monkeypatch):
    use(monkeypatch, {"SUREFOOT_PRIVATE_KEY": STORED_PRIVATE})
    with pytest.raises(Sealed, match="upgrade"):
        sealing.unseal(altered(v=2))


def test_only_text_and_bytes_are_taken(keys, monkeypatch):
    use(monkeypatch, keys.worker)
    with pytest.raises(InvalidInput, match="not dict"):
        sealing.seal({"a": 1})
    with pytest.raises(InvalidInput, match="not dict"):
        sealing.unseal(json.loads(STORED_TEXT))


def test_an_envelope_survives_jsonb(site, monkeypatch):
    use(monkeypatch, {"SUREFOOT_PRIVATE_KEY": STORED_PRIVATE})
    rewritten = site.value("select %s::jsonb::text", STORED_BYTES)
    assert rewritten != STORED_BYTES
    assert sealing.is_sealed(rewritten)
    assert sealing.unseal(rewritten) == b"\0\xff"


def test_no_library_is_needed_before_first_use(keys, monkeypatch):
    use(monkeypatch, keys.worker)
    script = (
        "import sys; from surefoot import sealing; assert not {'nacl', 'hvac'} & set(sys.modules);"
        "sys.modules['nacl'] = None; print(sealing.why_closed())"
    )
    assert "`encryption` extra" in subprocess.check_output([sys.executable, "-c", script], text=True)
