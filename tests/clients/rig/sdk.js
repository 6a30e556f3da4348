// What the SDK tests' expressions can use.
import { createHash, randomBytes } from 'node:crypto'
import { subscribe } from 'node:diagnostics_channel'

export { Sandbox } from '@e2b/code-interpreter'

export const bigFile = new Uint8Array(randomBytes(20_000_000)).buffer

export const sha256 = (bytes) => createHash('sha256').update(new Uint8Array(bytes)).digest('hex')

// The protocol of the latest connection to each host.
export const protocols = {}

subscribe('undici:client:connected', ({ connectParams, socket }) => {
  protocols[connectParams.host] = socket.alpnProtocol || 'http/1.1'
})
