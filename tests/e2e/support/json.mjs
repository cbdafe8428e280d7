/** The value of a JSON text, or undefined if it is none. */
export function parsed(json) {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

/** A call's `{ args }`, with `raw` beside them if they are not JSON. */
export function callArguments(raw) {
  const args = parsed(raw);
  return args === undefined ? { args, raw } : { args };
}

/** As `parsed`, but `JSON.stringify` then writes each number with the digits that it had. */
export function parsedExactly(json) {
  const keepDigits = (_, value, { source }) =>
    typeof value === "number" ? JSON.rawJSON(source) : value;
  return parsed(json) === undefined ? undefined : JSON.parse(json, keepDigits);
}
