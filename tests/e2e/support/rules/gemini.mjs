// What the Gemini API refuses.

/** Google documents these for calls that another model made. */
const STAND_IN_SIGNATURES = [
  "skip_thought_signature_validator",
  "context_engineering_is_the_way_to_go",
];

const WORDINGS = {
  usual: "Corrupted thought signature.",
  other: "Unable to submit request because Thought signature is not valid.",
  vague: "Request contains an invalid argument.",
};

const partsWith = (key, content) => (content?.parts ?? []).filter((part) => part[key]);

function* pairs(contents) {
  for (let at = 0; at <= contents.length; at++) {
    const calls = partsWith("functionCall", contents[at - 1]).length;
    const results = partsWith("functionResponse", contents[at]).length;
    if (calls === results) continue;
    yield {
      rule: calls > results ? "call-without-result" : "result-without-call",
      message:
        "Please ensure that the number of function response parts is equal to the number of function call parts of the function call turn.",
    };
  }
}

/** The current turn starts at the last user message that is no result. Of a batch, the first call is signed. */
function* currentTurn(contents) {
  const start = contents.findLastIndex(
    (content) => content.role === "user" && partsWith("functionResponse", content).length === 0,
  );
  for (let at = start + 1; at < contents.length; at++) {
    const [first] = partsWith("functionCall", contents[at]);
    if (!first || first.thoughtSignature) continue;
    yield {
      rule: "unsigned-call",
      message: `Function call is missing a thought_signature in functionCall parts. This is required for tools to work correctly. Additional data, function call \`default_api:${first.functionCall.name}\` , position ${at + 1}.`,
    };
  }
}

export function* violations({ body: { contents }, signer }) {
  yield* pairs(contents);
  yield* currentTurn(contents);
  for (const content of contents) {
    for (const { thoughtSignature: signature } of partsWith("thoughtSignature", content)) {
      if (STAND_IN_SIGNATURES.includes(signature) || signer.verify(signature)) continue;
      yield { rule: "signature", message: WORDINGS[signer.wording] };
    }
  }
}

export const refusal = ({ message }) => ({
  status: 400,
  body: { error: { code: 400, message, status: "INVALID_ARGUMENT" } },
});
