// Calls the admin API. The token is kept for this tab, and is only ever sent in a header.

const KEY = 'sandgate-token'
const PATIENCE_MS = 30000

// A browser that refuses storage still gets a page, until it is reloaded.
function storage() {
  try {
    return sessionStorage
  } catch {
    return {}
  }
}

let token = storage()[KEY] ?? ''

export const hasToken = () => token !== ''

export function useToken(given) {
  token = given.trim()
  if (token) storage()[KEY] = token
  else delete storage()[KEY]
}

// Takes "#token=..." out of the address. Was there one?
export function takeTokenFromAddress() {
  const given = location.hash.match(/^#token=(.+)/)?.[1]

  if (!given) return false
  history.replaceState(null, '', location.pathname)
  try {
    useToken(decodeURIComponent(given))
  } catch {
    useToken(given)
  }
  return true
}

const failure = (status, message) =>
  Object.assign(new Error(message[0].toUpperCase() + message.slice(1)), { status })

// Throws an Error whose status is 0 if no answer came. Empty parameters are left out.
export async function call(path, parameters = {}, body) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value))

  if (!/^[!-~]+$/.test(token)) throw failure(401, 'the admin token is not valid')
  const reply = await fetch(`v1/${path}?${query}`, {
    method: body ? 'POST' : 'GET',
    headers: { Authorization: `Bearer ${token}` },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => null)
  const json = await reply?.json().catch(() => null)

  if (!json) throw failure(0, 'the gateway does not answer')
  if (!reply.ok) throw failure(reply.status, json.message || reply.statusText || 'error')
  return json
}
