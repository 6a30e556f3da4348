// Node asks the system's resolver, and plain glibc does not know the names under .localhost.
const dns = require('node:dns')
const lookup = dns.lookup

dns.lookup = (host, ...rest) => lookup(host.endsWith('.localhost') ? '127.0.0.1' : host, ...rest)
