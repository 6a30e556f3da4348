// Evaluates the expressions that node.py sends as JSON lines, all at once. Each sees the exports
// of the module named on the command line, and may report progress with emit(value).
import { createInterface } from 'node:readline'

Object.assign(globalThis, await import(process.argv[2]))

const send = (message) => process.stdout.write(JSON.stringify(message) + '\n')

async function evaluate({ id, expression }) {
  try {
    const run = new Function('emit', `return (async () => (${expression}))()`)
    send({ id, value: (await run((emitted) => send({ id, emitted }))) ?? null })
  } catch (error) {
    send({ id, error: { name: error.name, message: error.message, cause: `${error.cause ?? ''}` } })
  }
}

for await (const line of createInterface({ input: process.stdin })) evaluate(JSON.parse(line))
process.exit()
