// What the browser tests' expressions can use.
import { chromium } from 'playwright-core'

export const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: [
    '--disable-gpu',
    '--disable-quic',
    '--no-proxy-server',
    '--host-resolver-rules=MAP *.test 127.0.0.1, MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND',
    // Trusting one key, unlike ignoring all errors, leaves the sharing of connections as it is.
    `--ignore-certificate-errors-spki-list=${process.env.TRUSTED_KEY}`,
  ],
})

// A page with connections of its own, and `seen`: what its network log has shown.
export async function openPage() {
  const page = await browser.newPage()
  const devtools = await page.context().newCDPSession(page)

  page.seen = { documents: [], handshakes: [] }
  devtools.on('Network.responseReceived', ({ type, response }) => {
    const { status, protocol, connectionId } = response
    if (type === 'Document') page.seen.documents.push({ status, protocol, connectionId })
  })
  devtools.on('Network.webSocketHandshakeResponseReceived', ({ response }) =>
    page.seen.handshakes.push(response.status),
  )
  await devtools.send('Network.enable')
  return page
}
