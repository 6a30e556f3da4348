-- Arguments: the format of a sandbox's Host; the number of sandboxes; "random", or the sandbox at
-- which to start going through them in order; and perhaps a file to POST.
-- "<random>" in a header stands for 32 hexadecimal digits, new in every request.

local function digits()
    return bit.tohex(math.random(0x7fffffff))
end

local function vary_headers()
    local pieces = {}

    for piece in (wrk.format() .. "<random>"):gmatch("(.-)<random>") do
        pieces[#pieces + 1] = piece
    end
    if #pieces == 1 then
        return
    end

    math.randomseed(os.time() + os.clock() * 1e6)
    request = function()
        local text = pieces[1]

        for n = 2, #pieces do
            text = text .. digits() .. digits() .. digits() .. digits() .. pieces[n]
        end
        return text
    end
end

function init(args)
    local host, sandboxes, turn, body = args[1], tonumber(args[2]), tonumber(args[3]), args[4]

    if body then
        wrk.method = "POST"
        wrk.body = assert(io.open(body, "rb")):read("*a")
    end

    -- With no request() defined, wrk sends a fixed request without calling into Lua.
    if sandboxes == 1 then
        wrk.headers["Host"] = host:format(0)
        return vary_headers()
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
