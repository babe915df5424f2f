-- wrk -s load.lua URL -- FILE: sends the bytes of FILE as every request, and ends with a line of JSON.

function init(args)
    local file = assert(io.open(args[1], "rb"))
    local bytes = file:read("*a")
    file:close()
    -- Defining request() would cost a call into Lua for each request; format() is called once.
    wrk.format = function() return bytes end
end

function done(summary)
    local errors = summary.errors
    io.write(string.format(
        '{"requests": %d, "errors": {"connect": %d, "read": %d, "write": %d, "status": %d, "timeout": %d}}\n',
        summary.requests, errors.connect, errors.read, errors.write, errors.status, errors.timeout))
end
