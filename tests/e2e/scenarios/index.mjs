// The scenarios that every backend has to pass. Each also checks that the model saw exactly DSH's requests.
//
// A backend (see ../backends/) has:
//   route, model       what to select
//   defaultModel       the model that the id `default` asks the vendor for
//   api                the API that reaches the scripted model: 'anthropic', 'responses', 'chat-completions' or 'gemini'
//   effort             one that the model has, if any
//   history            'structured' if a rebuild sends real turns, else 'text'
//   warm               'always', 'turn' (only between the steps of a turn) or 'never'
//   sharesProcess      optional: true if one process serves all conversations
//   steeringRebuilds   optional: true if a user's message cannot follow tool results in a warm session
//   stopRebuilds       optional: true if that holds only for the failed results that Stop leaves
//   importsEachStep    optional: true if the CLI's session ends with each step, so that it can make no request of its own
//   parallel, images, usage, maxTokens
//                      whether a batch of calls is one step, images arrive, counts are real, and a limit is passed on
//   hidesStopReason    optional: its protocol cannot say that the output limit or a filter stopped the model
//   hidesErrorText, hidesRateLimitText
//                      optional: the CLI words every failure, or every 429, itself
//   errors             the codes that DSH gets for further failures of the scripted model
//   setUp              points the CLI at the scripted model: see createHome
//   withoutAdditions   takes what the CLI is known to add out of a view, and asserts that it is no more than that
//   marksErrors        optional: false if the model's API has no mark for a failed call
//   temperature        optional: true if a temperature is passed on, else it is ignored
//   strays             optional: how many requests of its own the CLI can begin before our interrupt stops it, after
//                      { noModel, cutStream, emptyAnswer, outputLimit, unknownTool, badArguments }
//   hidesRefusedReasoning
//                      optional: the CLI repeats such a request without the reasoning, and tells nobody
//   dropsIllFormedText optional: true if the CLI itself discards a model's event that holds a lone surrogate
//   rebuildDropsReasoning
//                      optional: true if the CLI takes no reasoning back with a history
//   adaptReply         optional: rewrites a reply, for a model that cannot call tools natively
import { describe } from "node:test";
import { stage } from "../support/stage.mjs";
import { callIds } from "./call-ids.mjs";
import { commands } from "./commands.mjs";
import { conversations } from "./conversations.mjs";
import { disk } from "./disk.mjs";
import { failures } from "./failures.mjs";
import { generated } from "./generated.mjs";
import { histories } from "./histories.mjs";
import { host } from "./host.mjs";
import { images } from "./images.mjs";
import { kills } from "./kills.mjs";
import { models } from "./models.mjs";
import { reasoning } from "./reasoning.mjs";
import { schemas } from "./schemas.mjs";
import { sizes } from "./sizes.mjs";
import { lookalikes, numbers } from "./unchanged.mjs";

/** The groups whose outcome depends on the vendor behind the CLI. */
const BY_VENDOR = [callIds, schemas, reasoning, histories, numbers, generated];
const BY_CLI = [
  commands,
  conversations,
  host,
  images,
  models,
  lookalikes,
  failures,
  sizes,
  kills,
  disk,
];

function run(name, backend, groups) {
  describe(name, () => {
    const shared = stage(backend);
    for (const group of groups) group(shared);
  });
}

export const scenarios = (name, backend) => run(name, backend, [...BY_VENDOR, ...BY_CLI]);

/** For a further vendor behind a CLI that has been through `scenarios`. */
export const vendorScenarios = (name, backend) => run(name, backend, BY_VENDOR);
