-- Arguments: the format of a sandbox's Host; the number of sandboxes; "random", or the sandbox at
-- which to start going through them in order; and perhaps a file to POST.

function init(args)
    local host, sandboxes, turn, body = args[1], tonumber(args[2]), tonumber(args[3]), args[4]

    if body then
        wrk.method = "POST"
        wrk.body = assert(io.open(body, "rb")):read("*a")
    end

    -- With no request() defined, wrk sends a fixed request without calling into Lua.
    if sandboxes == 1 then
        wrk.headers["Host"] = host:format(0)
        return
    end

    wrk.headers["Host"] = "<host>"
    local before, after = wrk.format():match("^(.*)<host>(.*)$")
    request = function()
        turn = turn and turn + 1
        return before .. host:format((turn or math.random(sandboxes)) % sandboxes) .. after
    end
end

function done(summary)
    local errors = summary.errors

    print(('{"replies":%d,"bytes":%d,"errors":' ..
           '{"connect":%d,"read":%d,"write":%d,"status":%d,"timeout":%d}}'):format(
        summary.requests, summary.bytes,
        errors.connect, errors.read, errors.write, errors.status, errors.timeout))
end
