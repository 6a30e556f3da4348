// Signs in, and keeps the page fresh while it can be seen.
import { call, hasToken, takeTokenFromAddress, useToken } from './api.js'
import { addSamples, forgetSamples, lastSampleEnd } from './charts.js'
import { clearExplanation, explainButton, urlOf, urlOfHost, useSite } from './explain.js'
import { clearRoutes, refreshRoutes } from './routes.js'
import { bytes, find, make, short, show, span, state, whole } from './view.js'

const REFRESH_MS = 1000
const NODES_REFRESH_MS = 3000
const NODES_MAX = 500
// All that the gateway keeps, or a scan for IDs would push the sandboxes' errors off the page.
const ERRORS_MAX = 200

const main = find('main')

let session = 0
let latest = null
let nodesDueAt = 0

function showState(tone, text) {
  find('#state').className = `state ${tone}`
  show(find('#state'), text)
}

function showAbout({ version, dev, profile, domains, owner, uptime_ms, unready }) {
  const words = [version, dev ? 'dev mode' : profile && `${profile} profile`, domains.join(', '),
                 owner && `owner ${owner}`, uptime_ms >= 0 && `up ${span(uptime_ms / 1000)}`]

  show(find('#about'), words.filter(Boolean).join(' · '))
  if (unready) showState('warn', `Not ready: ${unready}`)
  else if (latest.store?.reachable === false) showState('bad', 'The store is down')
  else showState('good', 'Live')
}

function showGateway({ store, gauges, read_only }) {
  const notices = { on: ['good', 'on'], off: ['warn', 'interrupted'], refused: ['warn', 'refused'] }
  const isRedis = store.kind === 'redis'
  const facts = [
    isRedis ? ['Redis', store.reachable ? state('good', 'connected') : state('bad', 'unreachable')]
            : ['Store', 'embedded'],
    !store.reachable && store.trouble && ['Cause', make('span.bad', store.trouble)],
    isRedis && ['Change notices', state(...notices[store.notices])],
    read_only && ['Routing table', 'read-only'],
    ['Cached routes', whole(gauges.route_cache_entries)],
    ['Open streams', whole(gauges.open_streams)],
    gauges.wake_waiters > 0 && ['Held for waking', whole(gauges.wake_waiters)],
    ['Connections', whole(gauges.connections), make('span.faint', ` of ${whole(gauges.connections_limit)}`)],
    ['Buffered', bytes(gauges.buffered_bytes)],
  ]

  show(find('#gateway dl'), ...facts.filter(Boolean).map(([name, ...value]) =>
    make('div', make('dt', name), make('dd', ...value))))
}

function errorRow(error, index, all) {
  const { code, reason, message, detail, sandbox, port, owner, method, host, path = '', count, time_ms } = error
  const isFirst = index === all.findIndex((one) => one.sandbox || one.host)
  const request = sandbox ? explainButton(urlOf(sandbox, port, path), `${port}-${sandbox}${path}`, isFirst)
    : host && explainButton(urlOfHost(host, path), host + path, isFirst)

  return make('tr', { 'data-key': [reason, sandbox, port, owner] },
              make('td.mono', make(code < 500 ? 'b.warn' : 'b.bad', code), ` ${reason}`),
              make('td.text', make('span.mono.faint', method && `${method} `), request,
                   make('small', detail ? `${message}: ${detail}` : message)),
              make('td.number.wide', whole(count)),
              make('td.number.faint', { title: new Date(time_ms).toLocaleString() },
                   new Date(time_ms).toLocaleTimeString('en-GB')))
}

function showErrors({ errors }) {
  show(find('#errors tbody'), ...errors.map(errorRow))
  show(find('#errors .empty'), errors.length > 0 ? '' : 'None since the gateway started.')
}

// Against the ceiling, which is what placement goes by.
function share(name, used, ceiling, unit = '') {
  const part = ceiling > 0 ? Math.min(1, used / ceiling) : 0
  const text = `${short(used)} / ${short(ceiling)}${unit}`
  const fill = make('div')

  fill.style.width = `${(part * 100).toFixed(1)}%`
  return make('div.share', name,
              make(`div.bar${part >= 0.95 ? '.full' : part >= 0.8 ? '.high' : ''}`,
                   { role: 'meter', 'aria-label': name, 'aria-valuenow': Math.round(part * 100),
                     'aria-valuetext': text }, fill),
              make('span.number', text))
}

function nodeItem({ id, address, status, silent, report_age, allocated, ceiling }) {
  const health = silent ? state('bad', `silent for ${span(report_age)}`)
    : state(status === 'ready' ? 'good' : 'warn', status)

  return make('li', { 'data-key': id },
              make('p', make('span.mono', id), make('small.faint', address), health),
              share('CPU', allocated.cpus, ceiling.cpus),
              share('Memory', allocated.memory_mib / 1024, ceiling.memory_mib / 1024, ' GiB'))
}

async function refreshNodes() {
  const own = session
  const nodes = new Map()
  let cursor = ''
  let note = 'No node has reported. Routes work without nodes.'

  if (performance.now() < nodesDueAt) return
  nodesDueAt = Infinity
  try {
    while (cursor !== null && nodes.size < NODES_MAX) {
      const page = await call('nodes', { limit: NODES_MAX, cursor })

      page.nodes.forEach((node) => nodes.set(node.id, node))
      cursor = page.next_cursor
    }
  } catch (error) {
    nodes.clear()
    note = make('span.bad', error.message)
  }
  if (own !== session) return
  const needsCare = (node) => 2 * node.silent + (node.status !== 'ready')
  const sorted = [...nodes.values()].sort((a, b) =>
    needsCare(b) - needsCare(a) || a.id.localeCompare(b.id, 'en', { numeric: true }))

  show(find('#nodes ul'), ...sorted.map(nodeItem))
  show(find('#nodes .empty'), nodes.size > 0 ? '' : note)
  show(find('#node-count'), nodes.size === 0 ? '' : (cursor ? 'first ' : '') + whole(nodes.size))
  nodesDueAt = performance.now() + NODES_REFRESH_MS
}

function showStatus(status) {
  const isAnotherProcess = latest && (status.pid !== latest.pid || status.uptime_ms < latest.uptime_ms)

  latest = status
  main.className = status.store ? '' : 'limited'
  main.hidden = find('#sign-out').hidden = false
  find('#sign-in').hidden = true
  find('#nodes').hidden = status.read_only
  useSite(status)
  showAbout(status)
  refreshRoutes(status)
  if (!status.store) return
  showGateway(status)
  if (isAnotherProcess) forgetSamples()
  addSamples(isAnotherProcess ? [] : status.traffic)
  if (!status.read_only) refreshNodes()
}

// Nothing that one token has seen is left for the next.
function beginSession() {
  latest = null
  nodesDueAt = 0
  forgetSamples()
  clearRoutes()
  clearExplanation()
  for (const part of ['#about', '#state', '#errors tbody', '#nodes ul', '#gateway dl']) show(find(part))
  main.hidden = find('#sign-out').hidden = true
  return ++session
}

function askForToken(refusal = '') {
  beginSession()
  useToken('')
  show(find('#refusal'), refusal)
  find('#sign-in').hidden = false
  find('#token').focus()
}

async function refresh(own) {
  try {
    const [status, errors] = await Promise.all([call('status', { after: lastSampleEnd() }),
                                                call('errors', { limit: ERRORS_MAX })])

    if (own !== session) return
    showStatus(status)
    showErrors(errors)
  } catch (error) {
    if (own !== session) return
    if (error.status === 401) return askForToken(error.message)
    main.classList.add('stale')
    showState('bad', error.message)
  }
}

async function run() {
  const own = beginSession()

  while (own === session) {
    if (!document.hidden || !latest) await refresh(own)
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS))
  }
}

find('#sign-in').onsubmit = (event) => {
  event.preventDefault()
  useToken(find('#token').value)
  find('#token').value = ''
  run()
}
find('#sign-out').onclick = () => askForToken()
window.onhashchange = () => takeTokenFromAddress() && run()
document.onkeydown = (event) => {
  const field = { '/': '#search', e: '#url' }[event.key]

  if (!field || main.hidden || event.target.matches('input') || event.ctrlKey || event.metaKey || event.altKey)
    return
  event.preventDefault()
  find(field).focus()
}

takeTokenFromAddress()
if (hasToken()) run()
else askForToken()
