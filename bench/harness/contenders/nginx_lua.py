"""nginx with Lua, which reads each request's route from Redis, as OpenResty gateways do."""

from pathlib import Path

from ..model import LOOPBACK, Role, Tuning
from ..system import Command
from . import nginx
from .base import Contender, Launch

PACKAGES = ("libnginx-mod-http-lua", "lua-cjson", "lua-nginx-redis")
_MODULES = "".join(f"load_module /usr/lib/nginx/modules/{name}_module.so;"
                   for name in ("ndk_http", "ngx_http_lua"))


def _command(launch: Launch) -> Command:
    return nginx.serve(launch.build.program, launch.directory, f"""
        lua_package_path "{Path(__file__).parent}/?.lua;;";
        init_by_lua_block {{ lookup = require "lookup" }}
        upstream node {{
            server {LOOPBACK}:1;  # required, and never used
            balancer_by_lua_block {{ lookup.dial() }}
            {nginx.KEEP_UPSTREAMS}
        }}
        server {{
            listen {LOOPBACK}:{launch.port} backlog=4096;
            proxy_http_version 1.1;
            proxy_set_header Host $http_host;
            proxy_set_header Connection "";
            location / {{
                access_by_lua_block {{ lookup.find({launch.site.redis_port}) }}
                proxy_pass http://node;
            }}
        }}
    """, main=_MODULES + "pcre_jit on;")


CONTENDER = Contender("nginx-lua", Role.PEER, "nginx", "-v", _command, {
    "lookup": (Tuning("pooled Redis, keep-alive"),),
})
