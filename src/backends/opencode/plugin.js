// Runs inside OpenCode 2. It shows the model the system prompt and the tools in a session's metadata, and nothing else.

/** OpenCode drops a tool that no plugin has registered, but lets a hook rename and describe a registered one. */
const SLOTS = 256

export default {
  id: 'dsh-llmd',
  async setup(ctx) {
    await ctx.tool.transform((tools) => {
      for (let slot = 0; slot < SLOTS; slot++) {
        const execute = async () => ({ content: 'The host runs this call.' })
        tools.add({ name: `dsh_slot_${String(slot).padStart(3, '0')}`, description: 'Unused.', input: { type: 'object' }, options: { codemode: false }, execute })
      }
    })

    await ctx.session.hook('retry', (event) => {
      event.decision = { retry: false }
    })

    await ctx.session.hook('context', async (event) => {
      const host = (await ctx.session.get({ sessionID: event.sessionID })).metadata?.dsh
      if (!host) return
      // A message that was not imported is the answer, or OpenCode's own request to go on.
      if (event.messages.some(({ id }) => id && !id.startsWith('msg_dsh'))) throw new Error('dsh-llmd: the step is over')

      event.system = host.system ? [{ type: 'text', text: host.system }] : []
      const slots = Object.entries(event.tools).flatMap(([name, tool]) => (name.startsWith('dsh_slot_') ? [tool] : []))
      if (slots.length < host.tools.length) throw new Error('dsh-llmd: this version of OpenCode does not offer plugin tools')
      event.tools = Object.fromEntries(host.tools.map(({ name, ...about }, at) => [name, Object.assign(slots[at], about)]))
      Object.assign(event.options, host.options)

      // Imported as errors, these would reach the model wrapped in JSON.
      const failed = new Set(host.failed)
      for (const part of event.messages.flatMap(({ content }) => content)) {
        if (part.type === 'tool-result' && part.result.type === 'text' && failed.has(part.id)) part.result.type = 'error'
      }
    })
  },
}
