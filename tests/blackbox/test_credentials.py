"""Every credential against every protocol and way of naming the target."""

import pytest

from support.access import NEW_KEY, OLD_KEY, PRIVATE, TOKEN, cookie, link, mint, start_connect
from support.exchanges import GRPC, TOKEN_HEADER, accept_websocket, naming
from support.redis_server import DOMAIN, new_id

SHARED_HOST = f"sandbox.{DOMAIN}"
ADMITTED = "admitted"

PASSES = {
    "new key": (mint, ADMITTED),
    "old key": (lambda id: mint(id, key=OLD_KEY), ADMITTED),
    "unknown key": (lambda id: mint(id, key="k" * 32), "link_invalid"),
    "expired": (lambda id: mint(id, seconds=0), "link_invalid"),
    "revoked": (lambda id: mint(id, token="an earlier token"), "link_invalid"),
    "other port": (lambda id: mint(id, 8080), "link_invalid"),
    "other sandbox": (lambda id: mint(new_id()), "link_invalid"),
    "prolonged": (lambda id: "9" + mint(id), "link_invalid"),
    "truncated": (lambda id: mint(id)[:-1], "link_invalid"),
    "unsigned": (lambda id: mint(id)[:-64], "link_invalid"),
}


def credentials(id, protocol, form):
    """Gives a name, a target, headers and the verdict."""
    yield "none", "/", {}, "token_missing"
    yield "token", "/", {TOKEN_HEADER: TOKEN}, ADMITTED
    yield "empty token", "/", {TOKEN_HEADER: ""}, "token_missing"
    yield "wrong token", "/", {TOKEN_HEADER: TOKEN + "x"}, "token_invalid"
    yield "the digest", "/", {TOKEN_HEADER: PRIVATE["token_sha256"]}, "token_invalid"
    yield "pass as token", "/", {TOKEN_HEADER: mint(id)}, "token_invalid"
    yield "wrong token, good cookie", "/", {TOKEN_HEADER: "x", **cookie(mint(id))}, "token_invalid"
    for name, (make, verdict) in PASSES.items():
        if protocol != "connect":  # which has no query
            yield f"link: {name}", link(make(id)), {}, verdict
        yield (f"cookie: {name}", "/", cookie(make(id)),
               verdict if form == "host" else "token_missing")


def start(client, protocol, host, target, headers):
    if protocol == "connect":
        return start_connect(client, host, headers, b"GET / HTTP/1.1\r\nHost: tunnelled\r\n\r\n")
    if protocol == "websocket":
        key = {} if client.is_h2 else {"Sec-WebSocket-Key": "c2FuZGdhdGUgdGVzdCBrZQ=="}
        return client.start("GET", host, target, {**key, "Sec-WebSocket-Version": "13", **headers},
                            upgrade="websocket")
    if protocol == "grpc":
        return client.send("POST", host, target, {**GRPC, **headers}, bytes(5))
    return client.send("GET", host, target, headers)


def serve(exchange):
    if exchange.head.headers.get("upgrade"):
        accept_websocket(exchange)
        exchange.end()
    else:
        exchange.read_body()
        exchange.respond()


def verdict_of(request, protocol):
    head = request.head
    if not (proxy_status := head.headers.get("proxy-status")):
        assert head.status in (101, 200)
        return ADMITTED
    assert (head.status, head.headers.get("grpc-status")) == (
        (200, "7") if protocol == "grpc" else (403, None))
    request.read_body()
    return proxy_status.split('"')[1]


CASES = [(protocol, kind, form)
         for protocol in ("http", "websocket", "grpc", "connect")
         for kind in ("http1", "http1-tls", "h2c", "h2-tls")
         for form in ("host", "headers", "path")
         if (protocol, kind[:5]) != ("grpc", "http1") and (protocol, form) != ("connect", "path")]


@pytest.mark.parametrize("protocol, kind, form", CASES)
def test_every_credential(shared_gateway, redis, start_sandbox, protocol, kind, form):
    gateway = shared_gateway(link_secret=[NEW_KEY, OLD_KEY], path_routing=True, access_log="-")
    sandbox = start_sandbox("auto", serve)
    route = redis.route(sandbox, **PRIVATE, tcp_ports=[3000])
    client = gateway.client(kind)
    host = route.host if form == "host" else SHARED_HOST
    prefix = f"/sandbox/{route.id}/3000" if form == "path" else ""
    routing = naming(route.id) if form == "headers" else {}
    got, expected, secrets = {}, {}, {TOKEN}

    for name, target, headers, expected[name] in credentials(route.id, protocol, form):
        request = start(client, protocol, host, prefix + target, {**routing, **headers})
        got[name] = verdict_of(request, protocol)
        if name.endswith("key"):
            secrets.add((headers.get("Cookie") or target)[-64:])
        if protocol == "connect" and got[name] == ADMITTED:
            assert request.read_exactly(12) == b"HTTP/1.1 200"
    assert got == expected
    assert len(sandbox.requests) == list(expected.values()).count(ADMITTED)

    client.close()
    for connection in sandbox.connections:
        connection.close()
    gateway.wait_until(lambda: gateway.log.count(f'"{route.id}"') >= len(got), "the access log")
    shown = gateway.log + repr([request.head for request in sandbox.requests])
    assert [secret for secret in secrets if secret in shown] == []
