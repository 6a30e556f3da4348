// The table of routes. The gateway does the searching, and the page takes only what it shows.
import { call } from './api.js'
import { explainButton, urlOf } from './explain.js'
import { counted, find, make, show, span, state, whole } from './view.js'

const ROWS = 100
const LIMIT_MAX = 1000
const TYPING_MS = 120
const REFRESH_MS = 2000
// A listing that had to search is repeated so seldom that it takes a fiftieth of the time.
const REFRESH_FACTOR = 50

const section = find('#routes')
const search = find('#search')
const more = find('#more-routes')

let listing = null
let emptyAdvice = []
let typing

const isSearch = (filter) => Object.values(filter).some(Boolean)

function readSearch() {
  const filter = {}

  for (const word of search.value.trim().replace(/\b(owner|node):\s+/gi, '$1:').split(/\s+/)) {
    const [, name, value] = word.match(/^(owner|node):(.*)/i) ?? []

    // A whole host or URL stands for its ID.
    if (name) filter[name.toLowerCase()] = value
    else if (word) filter.contains = word.match(/^(?:\w+:\/\/)?\d+-([^./]+)\./)?.[1] ?? word
  }
  return filter
}

function destination({ address, node_port, ports }) {
  const host = address.includes(':') && !address.startsWith('[') ? `[${address}]` : address
  const mapped = Object.entries(ports ?? {})

  if (node_port) return [`${host}:${node_port}`]
  if (mapped.length === 0) return [address]
  const all = mapped.map(([port, dialled]) => `${port} → ${dialled}`)

  return [address, make('span.tag', { title: all.join('\n') },
                        all.length === 1 ? all[0] : counted(all.length, 'port'))]
}

function row(route, index) {
  const { id, node, owner, ttl, unreadable } = route
  const name = explainButton(urlOf(id, Object.keys(route.ports ?? {})[0] ?? 3000), id, index === 0)

  if (unreadable) {
    return make('tr', { 'data-key': id }, make('td', name),
                make('td.text.bad', { title: unreadable }, unreadable), make('td.wide'),
                make('td.wide'), make('td', state('bad', 'unreadable')))
  }
  return make('tr', { 'data-key': id },
              make('td', name, route.token_sha256 ? make('span.tag', 'private') : null),
              make('td.text.mono', ...destination(route)),
              make('td.text.wide', node), make('td.text.wide', owner),
              make('td', route.state === 'paused' ? state('warn', 'paused') : state('good', 'running'),
                   ttl ? make('span.tag.wide', `${span(ttl)} left`) : null))
}

function draw({ routes, wanted, cursor, filter, error }) {
  const shown = [...routes.values()].slice(0, wanted)
  const isAll = cursor === null && routes.size <= wanted
  const note = error ? [make('span.bad', error.message)]
    : shown.length > 0 ? [] : isSearch(filter) ? ['No route matches.'] : emptyAdvice

  show(find('#routes tbody'), ...shown.map(row))
  show(find('#routes .empty'), ...note)
  show(find('#route-count'), error ? ''
    : isAll ? whole(shown.length) + (isSearch(filter) ? ' found' : '')
    : cursor === null ? `${whole(shown.length)} of ${whole(routes.size)}` : `first ${whole(shown.length)}`)
  more.hidden = isAll || Boolean(error)
  section.ariaBusy = false
}

// Reads on until there are enough. A newer listing ends it.
async function fill(own) {
  const began = performance.now()
  let limit = isSearch(own.filter) ? LIMIT_MAX : 1.5 * ROWS
  let searched = false

  listing = own
  own.dueAt = Infinity
  try {
    while (own.cursor !== null && own.routes.size <= own.wanted) {
      const page = await call('routes', { ...own.filter, limit, cursor: own.cursor })

      if (listing !== own) return
      page.routes.forEach((route) => own.routes.set(route.id, route))
      own.cursor = page.next_cursor
      searched ||= limit === LIMIT_MAX
      limit = Math.min(4 * limit, LIMIT_MAX)
    }
  } catch (error) {
    own.error = error
  }
  if (listing !== own) return
  // Rows that are shown already keep their places.
  const all = [...own.routes]
  const fresh = all.splice(own.settled).sort(([a], [b]) => (a < b ? -1 : 1))

  own.routes = new Map([...all, ...fresh])
  own.settled = own.wanted
  if (own.wanted === ROWS) {
    const rest = searched && !own.error ? (performance.now() - began) * REFRESH_FACTOR : 0
    own.dueAt = performance.now() + Math.max(REFRESH_MS, rest)
  }
  draw(own)
}

const list = () =>
  fill({ filter: readSearch(), routes: new Map(), cursor: '', wanted: ROWS, settled: 0 })

export function refreshRoutes(status) {
  emptyAdvice = status.read_only
    ? ['No routes yet. They appear when the platform starts a sandbox.']
    : ['No routes yet. Add one with ', make('code', 'sandgate route set ID ADDRESS')]
  if (!listing || performance.now() >= listing.dueAt) list()
}

export function clearRoutes() {
  listing = null
  search.value = ''
  show(find('#routes tbody'))
}

search.oninput = () => {
  section.ariaBusy = true
  clearTimeout(typing)
  typing = setTimeout(() => {
    find('#routes .scroll').scrollTop = 0
    list()
  }, TYPING_MS)
}

more.onclick = () => fill({ ...listing, wanted: listing.settled + ROWS })
