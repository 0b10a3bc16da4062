// What Python prepared, and the look-up of its picks. See plot/picks.py.

const TYPES = {
  f4: Float32Array,
  f8: Float64Array,
  i1: Int8Array,
  i2: Int16Array,
  i4: Int32Array,
  u1: Uint8Array,
  u2: Uint16Array,
  u4: Uint32Array,
};

export const page = JSON.parse(document.getElementById("data").textContent);

const isList = (value) => Array.isArray(value) || ArrayBuffer.isView(value);

/** A fresh copy of `node` with each pick looked up. The keys that it read are added to `used`. */
export function resolve(node, state, used = new Set()) {
  const walk = (value) => {
    if (value === null || typeof value !== "object" || ArrayBuffer.isView(value)) return value;
    if (Array.isArray(value)) return value.map(walk);
    if ("$array" in value) return array(value.$array);
    if ("$pick" in value) return pick(value);
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, walk(item)]));
  };
  const pick = ({ $pick, keys }) => {
    // Of a list of options, only the chosen one is walked.
    const options = Array.isArray($pick);
    let found = options ? $pick : walk($pick);
    for (const key of keys) {
      if (typeof key === "string") used.add(key);
      found = item(found, typeof key === "string" ? state[key] : walk(key));
    }
    return options ? walk(found) : found;
  };
  return walk(node);
}

function item(source, place) {
  if (source == null || place == null) return undefined;
  if (!isList(place)) return source[place];
  // Single precision is kept, so that a download does not print digits that it never had.
  return (source instanceof Float32Array ? Float32Array : Array).from(place, (x) => source[x]);
}

const decoded = new Map();

function array(position) {
  if (!decoded.has(position)) {
    const stored = page.arrays[position];
    decoded.set(position, Array.isArray(stored) ? stored : decode(stored));
  }
  return decoded.get(position);
}

function decode({ dtype, shape, bytes, times }) {
  const text = atob(bytes);
  const raw = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) raw[place] = text.charCodeAt(place);
  const cells = new TYPES[dtype](raw.buffer);
  return times ? Array.from(cells, timeText) : nested(cells, shape);
}

// Plotly would take a number for a time in the reader's own zone.
const timeText = (ms) => (Number.isNaN(ms) ? null : new Date(ms).toISOString().slice(0, -1));

function nested(cells, [count, ...rest]) {
  if (!rest.length) return cells;
  const size = cells.length / count;
  return Array.from({ length: count }, (_, i) =>
    nested(cells.subarray(i * size, (i + 1) * size), rest),
  );
}

/** The names of each kind of item that can be chosen. */
export const catalogues = resolve(page.catalogues, {});
