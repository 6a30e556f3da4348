"""nginx as a contender."""

import grp
import os
import pwd
from pathlib import Path

from ..model import LOOPBACK, Protocol, Role, Tuning
from ..system import Command
from .base import Contender, Launch

KEEP_UPSTREAMS = "keepalive 4096; keepalive_requests 1000000000; keepalive_timeout 10m;"


def serve(program: str, directory: Path, http: str, main: str = "") -> Command:
    """Runs nginx as one process, with these directives in its http block and at the top."""
    temp_paths = "".join(
        f"{module}_temp_path {directory}/{module};"
        for module in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    config = directory / "nginx.conf"
    config.write_text(f"""
        {main}
        user {pwd.getpwuid(os.getuid()).pw_name} {grp.getgrgid(os.getgid()).gr_name};
        daemon off;
        master_process off;
        pid {directory}/pid;
        error_log stderr crit;
        events {{ worker_connections 9000; }}
        http {{
            {temp_paths}
            access_log off;
            server_names_hash_bucket_size 128;
            client_max_body_size 0;
            keepalive_requests 1000000000;
            keepalive_timeout 10m;
            {http}
        }}
    """)
    return [program, "-e", "stderr", "-p", directory, "-c", config]


def _command(launch: Launch) -> Command:
    # The gRPC module is the only way from nginx 1.22 to h2c. It does not multiplex.
    module, scheme = (
        ("grpc", "grpc") if launch.tuning.upstream is Protocol.HTTP2 else ("proxy", "http")
    )
    first_listen = f"backlog=4096 {'ssl http2' if launch.tls else ''}"
    servers = "".join(f"""
        upstream node{n} {{ server {LOOPBACK}:{port}; {KEEP_UPSTREAMS} }}
        server {{
            listen {LOOPBACK}:{launch.port} {first_listen if n == 0 else ""};
            server_name {host};
            location / {{ {module}_pass {scheme}://node{n}; }}
        }}
    """ for n, (host, port) in enumerate(launch.upstreams.items()))
    return serve(launch.build.program, launch.directory, f"""
        ssl_certificate {launch.site.pem};
        ssl_certificate_key {launch.site.pem};
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
        ssl_conf_command NumTickets 1;
        proxy_http_version 1.1;
        proxy_max_temp_file_size 0;
        map $http_upgrade $upgrade_if_asked {{ default upgrade; "" ""; }}
        {module}_set_header Host $http_host;
        {"".join(f"{line};" for line in launch.tuning.settings)}
        {servers}
    """)


def _keep_alive(name: str, *settings: str) -> Tuning:
    return Tuning(name, settings=('proxy_set_header Connection ""', *settings))


def _download(size: str, *settings: str) -> Tuning:
    return _keep_alive(
        f"{size} buffer, unbuffered", "proxy_buffering off", f"proxy_buffer_size {size}",
        f"proxy_buffers 4 {size}", f"proxy_busy_buffers_size {size}", *settings,
    )


def _buffered_download(size: str, *settings: str) -> Tuning:
    return _keep_alive(f"8 buffers of {size}", f"proxy_buffers 8 {size}", *settings)


def _upload(size: str) -> Tuning:
    return _keep_alive(
        f"{size} buffer, streamed", "proxy_request_buffering off", f"client_body_buffer_size {size}"
    )


def _websocket(size: str, *settings: str) -> Tuning:
    return Tuning(f"{size} buffers", settings=(
        "proxy_set_header Upgrade $http_upgrade", "proxy_set_header Connection $upgrade_if_asked",
        "proxy_buffering off", f"proxy_buffer_size {size}", f"proxy_buffers 4 {size}",
        f"proxy_busy_buffers_size {size}", *settings,
    ))


_SMALL = (_keep_alive("keep-alive"), _keep_alive("unbuffered", "proxy_buffering off"))
_SMALL_TO_H2C = (*_SMALL, Tuning("grpc_pass", Protocol.HTTP2))
_WHOLE_UPLOAD = _keep_alive("whole body in memory", "client_body_buffer_size 2m")
_WINDOW = "http2_body_preread_size 1m"
_BIG_FRAMES = "http2_chunk_size 64k"
_SMALL_TLS_BUFFER = "ssl_buffer_size 1k"
_BESIDE_BULK = tuple(_websocket(size) for size in ("16k", "4k", "64k", "256k"))

CONTENDER = Contender("nginx", Role.PEER, "nginx", "-v", _command, {
    "h2c": _SMALL_TO_H2C,
    "medium": (_download("256k"), _download("64k"), _buffered_download("128k")),
    "h1-h1": _SMALL,
    "download": (_download("256k"), _download("64k"), _download("1m"), _buffered_download("128k")),
    "upload": (_upload("256k"), _upload("64k"), _upload("1m"), _WHOLE_UPLOAD),
    "h2-download": (
        _download("256k", _BIG_FRAMES), _download("64k", _BIG_FRAMES), _download("1m", _BIG_FRAMES),
        _buffered_download("128k", _BIG_FRAMES),
    ),
    "h2-upload": (
        _WHOLE_UPLOAD, _upload("256k"), _upload("1m"),
        _keep_alive("whole body in memory, 1m window", "client_body_buffer_size 2m", _WINDOW),
    ),
    "websocket": (_websocket("1k"), _websocket("4k")),
    "tls-websocket": (_websocket("1k", _SMALL_TLS_BUFFER),),
    "stream": (_download("1k"), _download("4k")),
    "tls-stream": (_download("1k", _SMALL_TLS_BUFFER),),
    "h2-stream": (_download("1k"), _download("4k")),
    "handshake": _SMALL[:1],
    "echo-bulk": _BESIDE_BULK,
    "echo-h2-bulk": _BESIDE_BULK,
    "echo-burst": (_websocket("4k"),),
}, hopeless={
    **dict.fromkeys(("h2-h2c", "h1-h2c", "changing"),
                    "it cannot multiplex toward a node, and costs 1.6 to 4 times the best"),
    "upload": "it cannot splice, and costs over 1.4 times what HAProxy does",
    "h2-connect": "it costs over 1.5 times what HAProxy does",
    **dict.fromkeys(("sse-idle", "tls-sse-idle"),
                    "it holds what it does for a WebSocket, 1.5 to 3 times what HAProxy does"),
})
