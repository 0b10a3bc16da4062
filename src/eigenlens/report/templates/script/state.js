// The one state of the page: a position for each key, and the groups that are hidden
// (or shown, if they start out hidden).
// It is kept in the address, so that Reload and Back keep the view.

import { catalogues, page } from "data";

const listeners = [];
const sizes = Object.fromEntries([
  ...Object.entries(catalogues).map(([kind, names]) => [kind, names.length]),
  ...page.menus.map((menu) => [menu.key, menu.size]),
]);
const defaults = Object.fromEntries(page.menus.map((menu) => [menu.key, menu.default]));

export const state = fromAddress();

/** Call `listener` with the keys that changed, after each change. */
export const watch = (listener) => listeners.push(listener);

export function update(changes) {
  if (!apply(changes)) return;
  const query = new URLSearchParams(state.hidden.map((group) => ["hidden", group]));
  for (const key of Object.keys(sizes)) {
    if (state[key] !== defaults[key]) query.set(key, state[key]);
  }
  // A notebook's frame has no address of its own.
  if (location.protocol !== "about:") history.pushState(null, "", `#${query}`);
}

/** Choose an item, or none. A menu that follows its kind turns to it, and back. */
export function choose(kind, position) {
  if (!(kind in catalogues)) return;
  const changes = { [kind]: position };
  for (const { key, size } of page.menus.filter((menu) => menu.follows === kind)) {
    if (position !== undefined) changes[key] = size - 1;
    else if (state[key] === size - 1) changes[key] = defaults[key];
  }
  update(changes);
}

export function toggleGroup(group) {
  const others = state.hidden.filter((each) => each !== group);
  update({ hidden: others.length < state.hidden.length ? others : [...others, group] });
}

function apply(changes) {
  const differs = (key) => JSON.stringify(changes[key]) !== JSON.stringify(state[key]);
  const changed = Object.keys(changes).filter(differs);
  Object.assign(state, changes);
  if (changed.length) for (const listener of listeners) listener(changed);
  return changed.length > 0;
}

function fromAddress() {
  const query = new URLSearchParams(location.hash.slice(1));
  const read = (key) => {
    const position = Number.parseInt(query.get(key), 10);
    return [key, position >= 0 && position < sizes[key] ? position : defaults[key]];
  };
  return { ...Object.fromEntries(Object.keys(sizes).map(read)), hidden: query.getAll("hidden") };
}

addEventListener("popstate", () => apply(fromAddress()));
