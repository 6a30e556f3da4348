"""The servers behind the contenders. The HTTP nodes answer these paths:

/small   256 bytes
/seen    the Host and the protocol of the request, as text
/large   1 MiB (HTTP/1.1 node only, like the next three)
/medium  64 KiB
/sink    reads the whole body, then replies
/stored  keeps the body of a PUT in a file

They refuse a Host that names no sandbox, so a load notices one that was lost.
"""

import csv
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .contenders import nginx
from .model import DOMAIN, DOWNLOAD, LOOPBACK, MEDIUM, SMALL, UPLOAD, NodeKind
from .site import Site
from .system import REPOSITORY, Command, accepts, free_ports, running


@dataclass(frozen=True)
class Node:
    kind: NodeKind
    port: int
    directory: Path

    @property
    def stored_file(self) -> Path:
        return self.directory / "stored"

    @property
    def stats_socket(self) -> Path:
        return self.directory / "stats"

    def request_counts(self) -> tuple[int, int]:
        """How many requests the h2c node has had: in all, and over h2c."""
        with socket.socket(socket.AF_UNIX) as stats:
            stats.settimeout(5)
            stats.connect(str(self.stats_socket))
            stats.sendall(b"show stat\n")
            with stats.makefile() as table:
                frontend = next(csv.DictReader(table))
        return int(frontend["req_tot"]), int(frontend["h2_headers_rcvd"])


def _http1_node(site: Site, node: Node) -> Command:
    return nginx.serve("nginx", node.directory, f"""
        sendfile on;
        open_file_cache max=16;
        client_body_buffer_size 2m;
        server {{ listen {LOOPBACK}:{node.port} default_server backlog=4096; return 421; }}
        server {{
            listen {LOOPBACK}:{node.port};
            server_name *.{DOMAIN};
            location = /seen {{ return 200 "$http_host $server_protocol"; }}
            location = {SMALL.path} {{ return 200 "{site.body(SMALL.reply_bytes).decode()}"; }}
            location = {DOWNLOAD.path} {{ alias {site.body_file(DOWNLOAD.reply_bytes)}; }}
            location = {MEDIUM.path} {{ alias {site.body_file(MEDIUM.reply_bytes)}; }}
            location = /stored {{ root {node.directory}; dav_methods PUT; }}

            # `return` alone would reply before the body has arrived. `mirror` waits for it, and
            # the POST then fails on a static file, which leads to the reply.
            location = {UPLOAD.path} {{
                mirror /nothing;
                alias {site.body_file(SMALL.reply_bytes)};
                error_page 405 = @received;
            }}
            location = /nothing {{ internal; return 204; }}
            location @received {{ return 200 ""; }}
        }}
    """)


def _h2c_node(site: Site, node: Node) -> Command:
    # Real nodes take both protocols on one port, and sandgate's `auto` needs that.
    # nginx cannot before 1.25.1; HAProxy can.
    config = node.directory / "haproxy.cfg"
    reply = "http-request return status 200 content-type text/plain"
    config.write_text(f"""
        global
            nbthread 1
            maxconn 4096
            stats socket {node.stats_socket}
            tune.h2.max-concurrent-streams 250  # as on a Go node
        frontend node
            mode http
            timeout client 10m
            bind {LOOPBACK}:{node.port}
            http-request return status 421 unless {{ req.hdr(host) -m end .{DOMAIN} }}
            {reply} file {site.body_file(SMALL.reply_bytes)} if {{ path {SMALL.path} }}
            {reply} lf-string "%[req.hdr(host)] HTTP/%[req.ver]" if {{ path /seen }}
    """.rstrip() + "\n")
    return ["haproxy", "-db", "-f", config]


def _websocket_node(site: Site, node: Node) -> Command:
    root = REPOSITORY / "bench"
    return ["env", f"PYTHONPATH={root}", sys.executable, "-m", "harness.echo", str(node.port)]


_COMMANDS = {
    NodeKind.HTTP1: _http1_node,
    NodeKind.H2C: _h2c_node,
    NodeKind.WEBSOCKET: _websocket_node,
}


@contextmanager
def start_node(site: Site, kind: NodeKind) -> Iterator[Node]:
    node = Node(kind, free_ports(1)[0], site.new_directory("node"))
    with running(_COMMANDS[kind](site, node), node.directory / "node.log") as process:
        process.wait_until(lambda: accepts(node.port))
        yield node
