"""A job's streams, as server-sent events."""

from tests.web.deployment import events, problem, submit, unique


def test_a_stream_arrives_as_it_is_emitted_and_resumes(deployment, client):
    flag = unique()
    path = f"/v1/jobs/{submit(client, 'talk', {'flag': flag}).json()['id']}/streams/a/b"
    with client.stream("GET", path) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        coming = events(response)
        first = next(coming)
        deployment.set(flag)
        [second] = coming
    common = {"event": "chunk", "restart": False, "discards": []}
    assert first == {"id": "1", "position": 1, "value": "one\n\ndata: line", **common}
    assert second == {"id": "2", "position": 2, "value": {"n": 2}, **common}

    assert list(events(client.get(path, headers={"Last-Event-ID": "1"}))) == [second]
    assert list(events(client.get(path, params={"after": 1}))) == [second]
    assert client.get(path, headers={"Last-Event-ID": "2"}).status_code == 204
    problem(client.get(path, headers={"Last-Event-ID": "x"}), 422, "invalid")
    problem(client.get(f"{path}%00"), 422, "invalid")
    problem(deployment.client(deployment.token(tenant=unique())).get(path), 404, "not_found")
    problem(deployment.client().get(path), 401, "unauthorized")


def test_a_server_without_the_key_says_so(client):
    path = f"/v1/jobs/{submit(client, 'whisper').json()['id']}"
    assert client.get(path, params={"wait": 60}).json()["state"] == "succeeded"
    problem(client.get(f"{path}/streams/out"), 503, "not_configured")
