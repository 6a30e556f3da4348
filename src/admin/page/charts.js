// The three charts. Pointing at one, or the arrow keys, read out an earlier second in all of them.
import { find, make, short, show, span } from './view.js'

const WINDOWS_MS = [60000, 120000, 300000]
const READOUT_SAMPLES = 5

const perSecond = (count) => ({
  of: (sample) => (sample[count] * 1000) / sample.length_ms,
  // One second alone would make the figure jump about.
  now: (samples, of) =>
    samples.slice(-READOUT_SAMPLES).reduce((sum, s, _, some) => sum + of(s) / some.length, 0),
})
const quantile = (name) => ({
  of: (sample) => sample[name] && sample[name] / 1000,
  now: (samples, of) => samples.map(of).findLast((value) => value !== null) ?? null,
})
const rate = (value) => [short(value), '/s']
const time = (ms) => (ms >= 1000 ? [short(ms / 1000), 's'] : [ms < 1 ? ms.toFixed(2) : short(ms), 'ms'])

const charts = [
  { id: 'rate', word: rate, series: [{ tone: 'first', ...perSecond('requests') }] },
  { id: 'failures', word: rate, series: [
    { tone: 'server', name: '5xx', ...perSecond('server_errors') },
    { tone: 'client', name: '4xx', ...perSecond('client_errors') },
  ] },
  { id: 'latency', word: time, series: [
    { tone: 'first', name: 'p50', ...quantile('p50_us') },
    { tone: 'second', name: 'p99', ...quantile('p99_us') },
  ] },
]

let samples = []
let pointed = null // a place on the time axis, from 0 to 1

const windowMs = () => WINDOWS_MS.find((ms) => ms >= samples.length * 1000) ?? WINDOWS_MS.at(-1)
const placeOf = (sample) => Math.max(0, 1 - (samples.at(-1).end_ms - sample.end_ms) / windowMs())

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value))
  return power * [1, 1.5, 2, 3, 4, 5, 6, 8, 10].find((step) => step * power >= value * 0.999)
}

// A second without a value leaves a gap, and one that stands alone is a dot.
function outline(series, top) {
  const runs = [[]]

  for (const sample of samples) {
    const value = series.of(sample)

    if (value === null) runs.push([])
    else runs.at(-1).push([placeOf(sample).toFixed(4), (1 - value / top).toFixed(3)])
  }
  const drawn = runs.filter((run) => run.length > 0)

  return [
    make(`path.area.${series.tone}`, {
      d: drawn.map((run) => `M${run[0][0]},1L${run.join(' ')}V1z`).join(''),
    }),
    make(`path.line.${series.tone}`, { d: drawn.map((run) => `M${run.join(' ')}h0`).join('') }),
  ]
}

function draw({ series, word, parts }) {
  const top = roundUp(Math.max(1, ...series.flatMap((one) => samples.map(one.of))))
  const chosen = pointed === null ? null : samples.find((s) => placeOf(s) >= pointed) ?? null
  const reading = (one) => {
    const value = chosen ? one.of(chosen) : one.now(samples, one.of)
    const [figure, unit] = value === null ? ['–', ''] : word(value)

    return make(`span.${one.tone}`, make('b', figure), make('small', unit),
                one.name && make('i', one.name))
  }

  show(parts.readout, ...series.map(reading))
  show(parts.svg, ...series.toReversed().flatMap((one) => outline(one, top)),
       make('path.cursor', { d: chosen && `M${placeOf(chosen)},0v1` }))
  show(parts.top, word(top).join(' ').replace(' /', '/'))
  show(parts.axis, make('span', `${span(windowMs() / 1000)} ago`),
       make('span', chosen ? `${Math.round((samples.at(-1).end_ms - chosen.end_ms) / 1000)} s ago` : 'now'))
}

function point(place) {
  pointed = place === null ? null : Math.min(1, Math.max(0, place))
  charts.forEach(draw)
}

for (const chart of charts) {
  const figure = find(`#${chart.id}`)
  const svg = make('svg', { viewBox: '0 0 1 1', preserveAspectRatio: 'none', 'aria-hidden': true })
  const parts = { svg, readout: make('p.readout'), top: make('span.top'), axis: make('p.axis') }
  const plot = make('div.plot', {
    tabindex: 0,
    role: 'img',
    'aria-label': `${figure.textContent} over time; the arrow keys choose a second`,
  }, svg, parts.top)

  chart.parts = parts
  figure.firstElementChild.append(parts.readout)
  figure.append(plot, parts.axis)
  plot.onpointermove = (event) =>
    point((event.clientX - plot.getBoundingClientRect().left) / plot.clientWidth)
  plot.onpointerleave = plot.onblur = () => point(null)
  plot.onkeydown = ({ key }) => {
    const step = { ArrowLeft: -1000, ArrowRight: 1000 }[key]
    if (step) point((pointed ?? 1) + step / windowMs())
  }
}

export const lastSampleEnd = () => samples.at(-1)?.end_ms

export function forgetSamples() {
  samples = []
}

export function addSamples(fresh) {
  const end = lastSampleEnd() ?? 0

  samples.push(...fresh.filter((sample) => sample.end_ms > end))
  samples = samples.filter((sample) => samples.at(-1).end_ms - sample.end_ms <= WINDOWS_MS.at(-1))
  charts.forEach(draw)
}
