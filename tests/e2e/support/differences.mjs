// Where a JSON Schema of ours disagrees with a vendor's. A schema travels with its document, in which `$ref` is looked up.

/** The plain schemas that a value may follow: references, unions and lists of types are taken apart. */
export function formsOf({ schema, document }) {
  const of = (schema) => formsOf({ schema, document });
  if (schema === true) return [{ document }];
  if (!schema) return [];
  const { $ref, anyOf, oneOf, allOf, ...own } = schema;
  const parts = anyOf ?? oneOf ?? allOf;
  const inner = $ref ? of(lookUp(document, $ref)) : parts?.flatMap(of);
  if (inner) return inner.map((form) => merged(own, form));
  const values = own.const === undefined ? own.enum : [own.const];
  return [own.type].flat().map((type) => ({ ...own, type, values, document }));
}

function lookUp(document, reference) {
  const keys = decodeURIComponent(reference).split("/").slice(1);
  return keys.reduce((part, key) => part[key], document);
}

const merged = (outer, form) => ({
  ...form,
  properties: (outer.properties || form.properties) && { ...outer.properties, ...form.properties },
  required: [...(outer.required ?? []), ...(form.required ?? [])],
});

const kindOf = ({ type }) => (type === "integer" ? "number" : type);
const within = (form, schema) => formsOf({ schema, document: form.document });
const valuesOf = (forms) => forms.flatMap(({ values }) => values ?? []);

/** The forms of a key's value. An object that names no keys may hold any. */
export function field(form, name) {
  const rest = form.additionalProperties;
  const others = typeof rest === "object" ? rest : !form.properties;
  return within(form, form.properties?.[name] ?? others);
}

export const hasTag = (form, name, value) => valuesOf(field(form, name)).includes(value);

/** A key that we may leave out is never sent as null. */
const given = (ours, name) =>
  field(ours, name).filter(({ type }) => type !== "null" || ours.required?.includes(name));

/** Of a vendor's objects, those that have the tag of ours. */
function tagged(ours, theirs) {
  for (const name of Object.keys(ours.properties ?? {})) {
    const [value, ...more] = valuesOf(field(ours, name));
    const isTag = value !== undefined && more.length === 0;
    if (isTag) return theirs.filter((form) => hasTag(form, name, value));
  }
  return theirs;
}

/** What we send must be taken in each of its forms. What we read must come in one of them. */
export function* differences(direction, ours, theirs, path = "") {
  if (theirs.some(({ type }) => !type) || ours.some(({ type }) => !type)) return;
  const forms = ours.filter(({ type }) => direction === "sends" || type !== "null");
  const alike = (form) => theirs.filter((their) => kindOf(their) === kindOf(form));
  const isKnown = forms.some((form) => alike(form).length > 0);
  for (const form of forms) {
    const candidates = tagged(form, alike(form));
    if (candidates.length > 0) yield* formDifferences(direction, form, candidates, path);
    else if (direction === "sends" || !isKnown || alike(form).length > 0)
      yield `${path} is no such ${form.type}`;
  }
}

function* formDifferences(direction, ours, theirs, path) {
  if (theirs.every(({ values }) => values))
    for (const value of ours.values ?? [])
      if (!valuesOf(theirs).includes(value)) yield `${path} is never ${value}`;
  if (ours.items) {
    const items = theirs.flatMap((form) => within(form, form.items ?? true));
    yield* differences(direction, within(ours, ours.items), items, `${path}[]`);
  }
  if (typeof ours.additionalProperties === "object") {
    const keys = (form) => Object.keys(form.properties ?? { any: true });
    const values = theirs.flatMap((form) => keys(form).flatMap((key) => field(form, key)));
    yield* differences(direction, within(ours, ours.additionalProperties), values, `${path}{}`);
  }
  for (const [name, { aliases = [] }] of Object.entries(ours.properties ?? {})) {
    const names = [name, ...aliases];
    const values = theirs.flatMap((form) => names.flatMap((name) => field(form, name)));
    if (values.length === 0) yield `${path}.${name} is unknown`;
    else yield* differences(direction, given(ours, name), values, `${path}.${name}`);
  }
  if (direction === "sends")
    for (const name of theirs[0].required ?? [])
      if (
        !ours.required?.includes(name) &&
        theirs.every(({ required }) => required?.includes(name))
      )
        yield `${path}.${name} is required`;
}
