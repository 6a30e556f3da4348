-- Routes each request by its record in Redis, over pooled connections and with no cache.

local balancer = require "ngx.balancer"
local decode = require("cjson").decode
local redis = require "nginx.redis"

local POOL = { pool = "redis", pool_size = 512 }

local lookup = {}

function lookup.find(redis_port)
    local host = ngx.var.host
    local from, to = ngx.re.find(host, [[^\d+-([a-z0-9-]+)\.]], "jo", nil, 1)
    if not from then
        return ngx.exit(400)
    end

    local store = redis:new()
    local record = store:connect("127.0.0.1", redis_port, POOL)
        and store:get("sandgate:route:" .. host:sub(from, to))
    if not record then
        return ngx.exit(503)
    end
    store:set_keepalive(0)
    if record == ngx.null then
        return ngx.exit(502)
    end
    ngx.ctx.route = decode(record)
end

function lookup.dial()
    local route = ngx.ctx.route

    assert(balancer.set_current_peer(route.address, route.node_port))
end

return lookup
