"""The proxies that are measured, one module each."""

from . import haproxy, nghttpx, nginx, nginx_lua, relay, sandgate

CONTENDERS = {module.CONTENDER.name: module.CONTENDER
              for module in (sandgate, nginx, haproxy, nghttpx, nginx_lua, relay)}
