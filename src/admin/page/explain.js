// The "explain a URL" box. Any button with a data-url fills it in and asks.
import { call } from './api.js'
import { find, make, show } from './view.js'

const url = find('#url')
const token = find('#traffic-token')
const explanation = find('#explanation')

let asked = 0
let site = { dev: false, domains: [] }

export const urlOfHost = (host, path = '/') => `${site.dev ? 'http' : 'https'}://${host}${path}`
export const urlOf = (id, port, path) =>
  urlOfHost(`${port}-${id}.${site.domains[0] ?? 'example.com'}`, path)
// Tab stops at a table's first button only, and the arrow keys lead to the others.
export const explainButton = (address, text, isFirst) =>
  make('button.link', { 'data-url': address, title: 'Explain', tabindex: isFirst ? 0 : -1 }, text)

export function useSite(status) {
  site = status
  url.placeholder = urlOf(site.dev ? 'local' : 'abc123', 3000)
}

export function clearExplanation() {
  asked++
  url.value = token.value = ''
  token.hidden = true
  show(explanation)
}

function verdict({ ok, error, upstream_status }) {
  if (error) return make('p.bad', `It would get ${error.code} ${error.reason}`)
  if (!ok) return make('p.bad', 'It is forwarded, but fails there')
  return make('p.good', `It gets through${upstream_status ? `, and is answered with ${upstream_status}` : ''}`)
}

const step = ({ step, ok, detail }) =>
  make('li', make(ok ? 'span.good' : 'span.bad', { role: 'img', 'aria-label': ok ? 'passed' : 'failed' },
                  ok ? '✓' : '✕'),
       make('span', step), make(ok ? 'span.faint' : 'span.bad', detail))

async function explain() {
  const turn = ++asked
  const headers = token.value.trim() ? { 'e2b-traffic-access-token': token.value } : {}

  show(explanation, make('p.faint', 'Asking…'))
  try {
    const report = await call('explain', {}, { url: url.value, headers })

    if (turn !== asked) return
    token.hidden = !token.value && !report.steps.some(({ step, ok }) => step === 'access' && !ok)
    show(explanation, verdict(report), make('ol', ...report.steps.map(step)))
  } catch (error) {
    if (turn === asked) show(explanation, make('p.bad', error.message))
  }
}

find('#explain form').onsubmit = (event) => {
  event.preventDefault()
  explain()
}

find('#explain').onkeydown = ({ key }) => {
  if (key === 'Escape') clearExplanation()
}

find('main').addEventListener('click', ({ target }) => {
  if (!target.dataset.url) return
  clearExplanation()
  url.value = target.dataset.url
  url.focus()
  explain()
})

find('main').addEventListener('keydown', (event) => {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key]
  const buttons = [...(event.target.closest('tbody')?.querySelectorAll('button') ?? [])]

  if (!step || buttons.length === 0) return
  event.preventDefault()
  buttons[buttons.indexOf(event.target) + step]?.focus()
})
