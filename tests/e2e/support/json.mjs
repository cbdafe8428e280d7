/** The value of a JSON text, or undefined if it is none. */
export function parsed(json) {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

/** As `parsed`, but `JSON.stringify` then writes each number with the digits that it had. */
export function parsedExactly(json) {
  const keepDigits = (_, value, { source }) =>
    typeof value === "number" ? JSON.rawJSON(source) : value;
  return parsed(json) === undefined ? undefined : JSON.parse(json, keepDigits);
}
