// Runs http-cache-tests, whose own programs listen on every interface and take three times as long.
//
//   node cache.mjs FOLDER serve            prints the origin's address
//   node cache.mjs FOLDER run URL [ID...]  prints a result for each test
import http from 'node:http'
import { createRequire } from 'node:module'
import { pathToFileURL } from 'node:url'

const [folder, action, gateway, ...ids] = process.argv.slice(2)
const root = pathToFileURL(folder + '/')
const load = path => import(new URL(path, root))

if (action === 'serve') {
  const handlers = {}
  for (const name of ['config', 'test', 'state']) {
    handlers[name] = (await load(`server/handle-${name}.mjs`)).default
  }
  const server = http.createServer((request, response) => {
    const [, name, ...rest] = request.url.split('?')[0].split('/')
    handlers[name](rest, request, response)
  })
  server.listen(0, '127.0.0.1', () => console.log(`127.0.0.1:${server.address().port}`))
} else {
  const runner = await load('client/runner.mjs')
  const tests = (await load('tests/index.mjs')).default
    .flatMap(suite => suite.tests)
    .filter(test => !test.browser_only && (ids.length === 0 || ids.includes(test.id)))
  await runner.runTests([{ tests }], createRequire(root)('node-fetch'), false, gateway, tests.length)
  const results = runner.getResults()
  console.log(JSON.stringify(Object.fromEntries(tests.map(test => [test.id, {
    kind: test.kind ?? 'required',
    dependsOn: test.depends_on,
    failure: results[test.id] === true ? '' : String(results[test.id])
  }]))))
}
