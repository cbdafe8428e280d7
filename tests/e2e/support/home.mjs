// A throwaway HOME with the plugin installed in DSH's headless profile and one backend pointed at the scripted model.
import { execFile } from 'node:child_process'
import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'

if (!process.env.DSH_LLMD_OFFLINE) throw new Error('This starts real CLIs. Run it through scripts/test or scripts/offline.')

export const root = fileURLToPath(new URL('../../../', import.meta.url))
export const binary = process.env.DSH_LLMD_TEST_BINARY ?? join(root, 'target/debug/dsh-llmd')
/** The folder of the executables that scripts/lib.sh fetched under this name. */
export const toolBin = (name) => join(root, '.tools', name, 'node_modules/.bin')
const mainOf = (host) => join(root, '.tools', host, 'node_modules/@deepseek-ai/dsh/lib/bin.js')
export const dshMain = mainOf('dsh')
export const run = promisify(execFile)

export function write(path, content, options) {
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content), options)
  return path
}

/** `backend.setUp({ dir, model })` gives `{ path, env, config }`. `options` add to the last two. */
export async function createHome(backend, model, options = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'home 家 '))
  const project = join(dir, 'project')
  mkdirSync(project)
  const setUp = await backend.setUp({ dir, model })
  const path = [...(setUp.path ?? []), toolBin(options.host ?? 'dsh'), toolBin('pnpm'), dirname(process.execPath), '/usr/bin', '/bin']
  const env = { HOME: dir, TMPDIR: tmpdir(), LANG: 'C.UTF-8', PATH: path.join(delimiter), ...setUp.env, ...options.env }
  const config = { ...setUp.config, ...options.config }
  await run(options.binary ?? binary, ['install', '--profile', 'headless'], { env })

  /** DSH's arguments, with its stream checker on and `rows` added to its config. JSON is YAML. */
  const dshArgs = (rows = []) => {
    const checker = [
      { id: 'invariants', name: '@deepseek-ai/dsh-invariants' },
      { id: 'llm-invariant', name: '@deepseek-ai/dsh-llm/invariant' },
    ]
    const ours = [
      { id: 'llmd', config },
      { id: 'agent-default-model', config: { provider: backend.route, model: backend.model } },
      { insert: checker },
    ]
    return [mainOf(options.host ?? 'dsh'), '--profile', 'headless', '--patch', write(join(dir, 'patch.yml'), [...ours, ...rows])]
  }
  /** Runs a task as a user of headless DSH would. */
  const runTask = (task, rows) => run(process.execPath, [...dshArgs(rows), task], { env, cwd: project })
  return { dir, project, env, config, dshArgs, runTask }
}
