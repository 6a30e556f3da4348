"""A real nginx, as the web server inside a sandbox."""

from pathlib import Path

from .ports import free_port, is_listening
from .process import Process, tool

_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    keepalive_requests 1000000;
    server {{
        listen 127.0.0.1:{http1};
        listen 127.0.0.1:{h2c} http2;
        root .;
        location = /request {{ return 200 "$server_protocol $http_host $request_uri"; }}
        location = /connection {{ return 200 "$connection"; }}
    }}
}}
"""


class Nginx(Process):
    """Serves its directory, /request (what it saw) and /connection (a serial number)."""

    def __init__(self, directory: Path) -> None:
        self.ports = {"http1": free_port(), "h2c": free_port()}
        (directory / "nginx.conf").write_text(_CONFIG.format(**self.ports))
        super().__init__([tool("nginx"), "-e", "stderr", "-p", directory, "-c", "nginx.conf"],
                         directory / "nginx.log")
        self.wait_until(lambda: all(map(is_listening, self.ports.values())), "nginx to listen")
