// The scenarios that every backend has to pass. Each also checks that the model saw exactly DSH's requests.
//
// A backend (see ../backends/) has:
//   route, model       what to select
//   effort             one that the model has, if any
//   history            'structured' if a rebuild sends real turns, else 'text'
//   warm               'always', 'turn' (only between the steps of a turn) or 'never'
//   parallel, images, usage, maxTokens
//                      whether a batch of calls is one step, images arrive, counts are real, and a limit is passed on
//   hidesOutputLimit   optional: its protocol cannot say that the model ran into its output limit
//   errors             the codes that DSH gets for further failures of the scripted model
//   setUp              points the CLI at the scripted model: see createHome
//   withoutAdditions   takes what the CLI is known to add out of a view, and asserts that it is no more than that
//   marksErrors        optional: false if the model's API has no mark for a failed call
//   resumesCutStream   optional: true if the CLI asks again, with no pause, after a stream that breaks off
//   dropsIllFormedText optional: true if the CLI itself discards a model's event that holds a lone surrogate
//   adaptReply         optional: rewrites a reply, for a model that cannot call tools natively
import { describe } from "node:test";
import { stage } from "../support/stage.mjs";
import { commands } from "./commands.mjs";
import { conversations } from "./conversations.mjs";
import { failures } from "./failures.mjs";
import { kills } from "./kills.mjs";
import { sizes } from "./sizes.mjs";

export function scenarios(name, backend) {
  describe(name, () => {
    const shared = stage(backend);
    for (const group of [commands, conversations, failures, sizes, kills]) group(shared);
  });
}
