// Builds elements, and words numbers. A string is always text here, and never markup.

export const find = (selector) => document.querySelector(selector)

// make('td.mono.wide', { title }, ...children). The attributes are optional; children that are
// null, undefined or false are left out, and so are such attributes.
export function make(kind, ...children) {
  const [tag, ...classes] = kind.split('.')
  const element = ['svg', 'path'].includes(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag)
  const given = (value) => value != null && value !== false

  if (classes.length > 0) element.setAttribute('class', classes.join(' '))
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift()))
      if (given(value)) element.setAttribute(name, value)
  }
  element.append(...children.filter(given))
  return element
}

// Gives the parent these children, but leaves alone what is the same already, so that a refresh
// takes away neither the focus nor a selection. A child's data-key says which old one it is.
export function show(parent, ...children) {
  const keyed = new Map([...parent.children].map((child) => [child.dataset.key, child]))

  children = children.map((child) => (child instanceof Node ? child : new Text(child)))
  const kept = children.map((child, index) => {
    const old = child.dataset?.key ? keyed.get(child.dataset.key) : parent.childNodes[index]

    keyed.delete(child.dataset?.key)
    if (old?.isEqualNode(child)) return old
    if (!child.dataset?.key || !old) return child
    show(old, ...child.childNodes)
    return old
  })
  const wanted = new Set(kept)
  const focused = document.activeElement

  for (const old of [...parent.childNodes]) if (!wanted.has(old)) old.remove()
  kept.forEach((child, index) => {
    if (parent.childNodes[index] !== child) parent.insertBefore(child, parent.childNodes[index])
  })
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true })
}

export const state = (tone, text) => make(`span.state.${tone}`, text)
export const whole = (number) => number.toLocaleString('en')
export const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? '' : 's'}`

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 })

export const short = (number) => compact.format(Math.round(number * 10) / 10).replace('K', 'k')

// In the largest unit that it fills.
function scaled(amount, units) {
  const [size, unit] = units.findLast(([size]) => amount >= size) ?? units[0]
  return [amount / size, unit]
}

export function span(seconds) {
  const [amount, unit] = scaled(seconds, [[1, 's'], [60, 'min'], [3600, 'h'], [86400, 'd']])
  return `${Math.floor(amount)} ${unit}`
}

export function bytes(count) {
  const [amount, unit] = scaled(count, [[1, 'B'], [2 ** 10, 'KiB'], [2 ** 20, 'MiB'], [2 ** 30, 'GiB']])
  return `${whole(Math.round(amount))} ${unit}`
}
