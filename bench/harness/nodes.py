"""The servers behind the contenders. The HTTP nodes answer these paths:

/small   256 bytes
/seen    the request's Host, protocol, traceparent and Cookie, with | between them
/large   1 MiB (HTTP/1.1 node only, like the next three)
/16k     16 KiB, and likewise /64k
/sink    reads the whole body, then replies
/stored  keeps the body of a PUT in a file

They refuse a Host that names no sandbox, so a load notices one that was lost. With several ports,
each takes one sandbox alone, so a load also notices a request that went astray.
"""

import csv
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from .contenders import nginx
from .model import (DOMAIN, FROM_FILES, LISTENER_HOST, LOOPBACK, SANDBOX_HOST, SMALL, UPLOAD,
                    NodeKind)
from .site import Site
from .system import START_SECONDS, Command, Process, accepts, free_ports, running


@dataclass(frozen=True)
class Node:
    kind: NodeKind
    directory: Path
    ports: tuple[int, ...] = ()  # of the HTTP server
    process: Process | None = None
    listener: socket.socket | None = None  # for a load that is its own node

    @property
    def upstreams(self) -> dict[str, int]:
        """The port for each Host."""
        ports = {SANDBOX_HOST % n: port for n, port in enumerate(self.ports)}
        return ports | ({LISTENER_HOST: self.listener.getsockname()[1]} if self.listener else {})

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
    names = [f"*.{DOMAIN}"] if len(node.ports) == 1 else list(node.upstreams)
    return nginx.serve("nginx", node.directory, """
        sendfile on;
        open_file_cache max=16;
        client_body_buffer_size 2m;
    """ + "".join(_http1_server(site, node, *each) for each in zip(node.ports, names)))


def _http1_server(site: Site, node: Node, port: int, name: str) -> str:
    files = "".join(f"location = {each.path} {{ alias {site.body_file(each.reply_bytes)}; }}"
                    for each in FROM_FILES)
    return f"""
        server {{ listen {LOOPBACK}:{port} default_server backlog=4096; return 421; }}
        server {{
            listen {LOOPBACK}:{port};
            server_name {name};
            location = /seen {{
                return 200 "$http_host|$server_protocol|$http_traceparent|$http_cookie";
            }}
            location = {SMALL.path} {{ return 200 "{site.body(SMALL.reply_bytes).decode()}"; }}
            {files}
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
    """


def _h2c_node(site: Site, node: Node) -> Command:
    # Real nodes take both protocols on one port, and sandgate's `auto` needs that.
    # nginx cannot before 1.25.1; HAProxy can.
    config = node.directory / "haproxy.cfg"
    reply = "http-request return status 200 content-type text/plain"
    seen = "%[req.hdr(host)]|HTTP/%[req.ver]|%[req.fhdr(traceparent)]|%[req.fhdr(cookie)]"
    config.write_text(f"""
        global
            nbthread 1
            maxconn 4096
            stats socket {node.stats_socket}
            tune.h2.max-concurrent-streams 250  # as on a Go node
        frontend node
            mode http
            timeout client 10m
            bind {LOOPBACK}:{node.ports[0]}
            http-request return status 421 unless {{ req.hdr(host) -m end .{DOMAIN} }}
            {reply} file {site.body_file(SMALL.reply_bytes)} if {{ path {SMALL.path} }}
            {reply} lf-string "{seen}" if {{ path /seen }}
    """.rstrip() + "\n")
    return ["haproxy", "-db", "-f", config]


@contextmanager
def start_node(site: Site, kind: NodeKind, ports: int) -> Iterator[Node]:
    node = Node(kind, site.new_directory("node"))
    with ExitStack() as stack:
        if kind in (NodeKind.LISTENER, NodeKind.HTTP1_AND_LISTENER):
            listener = stack.enter_context(socket.create_server((LOOPBACK, 0), backlog=4096))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            listener.settimeout(START_SECONDS)
            node = replace(node, listener=listener)
        if kind is not NodeKind.LISTENER:
            node = replace(node, ports=tuple(free_ports(ports)))
            command = (_h2c_node if kind is NodeKind.H2C else _http1_node)(site, node)
            process = stack.enter_context(running(command, node.directory / "node.log"))
            process.wait_until(lambda: accepts(node.ports[-1]))
            node = replace(node, process=process)
        yield node
