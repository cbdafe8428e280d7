// The parts of DSH that the shim uses, in shapes that hold for every host version.
import type { StreamParams } from './wire.js'

export interface Block {
  type: string
  attachment?: object
  offloaded?: boolean
  content?: readonly Block[]
}

export interface Message {
  content?: readonly Block[]
}

export interface GenerateOptions extends Omit<StreamParams, 'messages' | 'hold' | 'base'> {
  messages: readonly Message[]
  signal?: AbortSignal
}

export interface Session {
  id: string
  header?: { cwd?: string }
}

export interface Registration {
  (): void
  replace(next: any[]): void
}

export interface Llm {
  listProviders(): { id: string }[]
  listConfigurableProviders(): { provider: string }[]
  registerAdapter(routes: unknown[], ...adapter: unknown[]): Registration
  registerConfigurableProviders(cards: unknown[], ...none: unknown[]): Registration
}

interface Services {
  attachments: { readImage(attachment: object, signal?: AbortSignal): Promise<{ data: Uint8Array }> }
  launchEnvironment: { get(name: string): { source: string } | undefined }
  sessions: { get(id: string): Session | undefined }
  settings: { register(namespace: string, schema: unknown): { get(): object } }
  workingDirectory: { get(session: Session): string | undefined }
}

export interface Context {
  llm: Llm
  get<Name extends keyof Services>(name: Name): Services[Name] | undefined
  on(event: 'session/event', listener: (session: Session, event: { type: string }) => void): void
  on(event: 'session/disposed', listener: (session: Session) => void): void
  emit(event: 'llm/models-updated', route: string): void
  inject(services: (keyof Services)[], run: (ctx: Context) => unknown): void
  effect(setUp: () => () => unknown): void
}
