// Reloads the page once the app answers. It asks with OPTIONS, which runs no handler of a GET, so
// a link that works only once is not spent.
const LONGEST_PAUSE_MS = 5000
const PATIENCE_MS = 10 * 60 * 1000
const RELOADS_MAX = 3
const KEY = 'sandgate-reloaded'
// A reload would not show these: they come from asking by script, as in a frame without cookies.
const REFUSALS = ['cross_site', 'link_invalid', 'token_missing']

const watch = document.getElementById('watch')
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms))
const shown = () => new Promise((resolve) =>
  document.hidden ? document.addEventListener('visibilitychange', resolve, { once: true }) : resolve())

// 'wait', 'reload' or 'stop'.
async function ask() {
  const reply = await fetch(location.href, {
    method: 'OPTIONS',
    headers: { 'Sandgate-Waiting': '1' },
    redirect: 'manual',
  }).catch(() => null)
  if (!reply) return 'wait'
  reply.body?.cancel()
  const reason = reply.headers.get('Proxy-Status')?.match(/sandgate;.*details="(\w+)"/)?.[1]
  if (REFUSALS.includes(reason)) return 'stop'
  if (['sandbox_not_found', 'resume_failed', 'port_not_open'].includes(reason))
    return reason === watch.dataset.reason ? 'wait' : 'reload'
  return reply.status >= 502 && reply.status <= 504 ? 'wait' : 'reload'
}

// Something on the way may answer every OPTIONS itself, and then each reload leads back here.
// Returns how many in a row have. Where storage is refused, that cannot be known.
function countReloads() {
  try {
    const [count, time] = JSON.parse(sessionStorage[KEY] ?? '[]')
    delete sessionStorage[KEY]
    return Math.abs(performance.timeOrigin - time) < 1000 ? count : 0
  } catch {
    return null
  }
}

async function run() {
  const reloads = countReloads()
  let pause = reloads === null ? LONGEST_PAUSE_MS : 500
  let verdict = 'wait'

  watch.textContent = 'This page will reload by itself as soon as the app answers.'
  for (let waited = 0; verdict === 'wait' && waited < PATIENCE_MS; waited += pause) {
    await sleep(pause)
    await shown()
    const began = performance.now()
    verdict = await ask()
    waited += performance.now() - began
    pause = Math.min(pause * 1.2, LONGEST_PAUSE_MS)
  }
  if (verdict === 'reload' && reloads < RELOADS_MAX) {
    try {
      sessionStorage[KEY] = JSON.stringify([reloads + 1, Date.now()])
    } catch {}
    return location.reload()
  }
  watch.className = 'over'
  watch.textContent = 'No longer checking. Reload the page to try again.'
}

run()
