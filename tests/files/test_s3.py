"""Faults that only S3 has."""

import socket

import pytest

from surefoot.errors import ConfigurationError
from surefoot.files import FileDenied, FileError, Files
from tests.files.stores import MIB, output_of, python, read
from tests.support.answering import answering
from tests.support.waiting import until


def calls(files):
    return [
        lambda: files.put(b"x"),
        lambda: files.put(bytes(16 * MIB)),
        lambda: files.open("a"),
        lambda: files.delete("a"),
        files.sweep,
    ]


def test_an_express_bucket_is_refused_since_its_files_would_not_expire():
    with pytest.raises(ConfigurationError, match="general purpose bucket"):
        _ = Files("s3://documents--use1-az4--x-s3/prefix").directory  # which reads the URL, and connects to nothing


def test_wrong_credentials_are_named_and_not_shown(s3):
    for call in calls(Files(s3.url, s3={"secret_access_key": "hunter2"})):
        with pytest.raises(FileDenied, match="check the credentials") as caught:
            call()
        assert "hunter2" not in f"{caught.value} {caught.value.__cause__}"


def test_a_delete_that_the_policy_forbids_is_denied():
    refusal = b"<Error><Key>a</Key><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
    with answering(DELETE=(403, refusal), POST=(200, b"<DeleteResult>%s</DeleteResult>" % refusal)) as endpoint:
        settings = {"endpoint": endpoint, "access_key_id": "tester", "secret_access_key": "only-for-tests"}
        with pytest.raises(FileDenied, match="AccessDenied"):
            Files("s3://documents", s3=settings).delete("a")


def test_a_missing_bucket_is_not_a_missing_file(s3):
    for call in calls(Files("s3://no-such-bucket")):
        with pytest.raises(ConfigurationError, match="bucket does not exist"):
            call()


def test_a_server_that_is_down_is_named(s3):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(FileError, match=f"{endpoint}.*check the endpoint"):
            Files(s3.url, s3={"endpoint": endpoint}).put(b"x")


def test_an_unknown_setting_is_refused(s3):
    with pytest.raises(ConfigurationError, match="regoin"):
        Files(s3.url, s3={"regoin": "eu-west-1"}).put(b"x")


def test_a_file_past_the_limit_is_refused_and_its_upload_aborted(s3, minio, monkeypatch):
    def source():
        yield bytes(6 * MIB)
        until(lambda: minio.unfinished_uploads() - before)
        yield bytes(6 * MIB)

    before = minio.unfinished_uploads()
    monkeypatch.setattr("surefoot.files.s3.MAX_BYTES", 8 * MIB)
    with pytest.raises(FileError, match="at most 8,388,608 bytes"):
        s3.files.put(source())
    until(lambda: minio.unfinished_uploads() <= before)  # the server removes it in its own time
    assert s3.paths() == set()


def test_a_source_may_itself_read_from_s3(s3):
    parts = [s3.files.put(b"ab"), s3.files.put(b"cd")]
    assert read(s3.files, s3.files.put(read(s3.files, part) for part in parts)) == b"abcd"


def test_a_fork_after_first_use_is_refused_instead_of_hanging(s3):
    code = """
        import signal

        for _ in range(2):
            if os.fork() == 0:
                signal.alarm(20)
                try:
                    print(Files(sys.argv[1]).put(b"x").size, flush=True)
                except Exception as error:
                    print(error, flush=True)
                os._exit(0)
            os.wait()
            Files(sys.argv[1]).put(b"x")
    """
    before, after = output_of(python(code, s3.url)).splitlines()
    assert before == "1"
    assert "fork before the first use" in after
