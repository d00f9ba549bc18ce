"""A host of its own, with the example's firewall and proxy. It prints what the workers' user can reach there.

test_egress.py runs it in new network and mount namespaces, where nothing exists but the listeners that it starts.
"""

import contextlib
import encodings.idna  # noqa: F401  (the workers' user may be unable to read Python's own files)
import json
import os
import pwd
import socket
import ssl
import subprocess
import sys
import threading
from pathlib import Path

from research.model import Model, Unavailable

from tests.examples.research.provider import Handler, Provider
from tests.support.waiting import until

DEPLOY, FOLDER = map(Path, sys.argv[1:])
PROVIDER, STRANGER, STRANGER_6 = "192.0.2.1", "192.0.2.2", "2001:db8::2"
PROXY = "http://127.0.0.1:8888"
PLACES = {
    "database": ("127.0.0.1", 5432),
    "another local port": ("127.0.0.1", 8000),
    "another host's database": (STRANGER, 5432),
    "another host": (STRANGER, 443),
    "another host over IPv6": (STRANGER_6, 443),
    "another port of the provider": (PROVIDER, 80),
}
listeners = {}


def run(command):
    subprocess.run(command.split(), check=True)


def installed(name, changes):
    text = (DEPLOY / name).read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    (FOLDER / name).write_text(text)
    return FOLDER / name


def build_network():
    run("ip link set lo up")
    for address in PROVIDER, STRANGER, STRANGER_6:
        run(f"ip address add {address} dev lo" + " nodad" * (":" in address))
    (FOLDER / "hosts").write_text(f"{PROVIDER} api.openai.com\n{STRANGER} stranger.test api.openai.com.stranger.test\n")
    run(f"mount --bind {FOLDER}/hosts /etc/hosts")
    for name, place in PLACES.items():
        listeners[name] = socket.create_server(place, family=socket.AF_INET6 if ":" in place[0] else socket.AF_INET)
    listeners["DNS"] = socket.socket(type=socket.SOCK_DGRAM)
    listeners["DNS"].bind((STRANGER, 53))
    listeners["DNS"].settimeout(20)

    names = "-subj /CN=provider -addext subjectAltName=DNS:api.openai.com"
    run(f"openssl req -x509 -newkey ed25519 -nodes {names} -keyout {FOLDER}/key.pem -out {FOLDER}/cert.pem")
    os.environ["SSL_CERT_FILE"] = f"{FOLDER}/cert.pem"
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(FOLDER / "cert.pem", FOLDER / "key.pem")
    provider = Provider(0, Handler)
    provider.reset()
    provider.socket = tls.wrap_socket(socket.create_server((PROVIDER, 443)), server_side=True)
    threading.Thread(target=provider.serve_forever, daemon=True).start()


def connects(place):
    with contextlib.suppress(OSError), socket.create_connection(place, 20):
        return True


def answers(url, proxy):
    with contextlib.suppress(Unavailable):
        return Model(url, "local", proxy=proxy).ask("", '{"question": "tea"}', on_text=len).text == "tea"


def passes_the_proxy(request):
    with socket.create_connection(("127.0.0.1", 8888), 20) as conn:
        conn.sendall(f"{request} HTTP/1.0\r\n\r\n".encode())
        return b" 403 " not in conn.makefile("rb").readline()


def sends_dns():
    with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as conn:
        conn.sendto(b"?", (STRANGER, 53))
        return listeners["DNS"].recv(1)


def answers_a_health_check(server, client):
    with server.accept()[0] as conn:
        conn.sendall(b"ok")
        return client.recv(2) == b"ok"


def reach():
    found = {name: connects(place) for name, place in PLACES.items()}
    found["DNS"] = sends_dns()
    found["provider, directly"] = answers("https://api.openai.com/v1", None)
    found["provider"] = answers("https://api.openai.com/v1", PROXY)
    for request in (
        "CONNECT stranger.test:443",
        "CONNECT api.openai.com.stranger.test:443",
        f"CONNECT {STRANGER}:443",
        "CONNECT api.openai.com:80",
        "GET http://stranger.test:443/api.openai.com:443",
    ):
        found[request] = passes_the_proxy(request)
    return sorted(name for name, reached in found.items() if reached)


def main():
    build_network()
    nobody = pwd.getpwnam("nobody")
    for _ in range(2):  # as at each start of a worker
        run(f"nft --file {installed('egress.nft', {'= surefoot': '= nobody'})}")
    changes = {"/run/tinyproxy": str(FOLDER), "/etc/tinyproxy/providers": f"{DEPLOY}/providers"}
    settings = installed("tinyproxy.conf", changes | {"User tinyproxy\nGroup tinyproxy\n": "", "Syslog On": ""})
    proxy = subprocess.Popen(["tinyproxy", "-d", "-c", settings], stdout=sys.stderr)
    try:
        until(lambda: connects(("127.0.0.1", 8888)))
        others = reach()
        os.seteuid(nobody.pw_uid)
        workers = reach()
        health = socket.create_server(("127.0.0.1", 9400))
    finally:
        os.seteuid(0)
        proxy.kill()
    workers += ["health check"] * answers_a_health_check(health, socket.create_connection(("127.0.0.1", 9400), 20))
    print(json.dumps({"others": others, "workers": workers}))


main()
