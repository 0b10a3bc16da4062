// The menus, the search field, and the panel about what is chosen.

import { catalogues, page } from "data";
import { all, element } from "dom";
import { choose, state, update, watch } from "state";

const MOST_FOUND = 12;
const panel = document.querySelector("aside");

function menu(control) {
  const key = control.dataset.key;
  const { follows } = page.menus.find((each) => each.key === key);
  const box = control.type === "checkbox";
  control.addEventListener("change", () => {
    const position = box ? Number(control.checked) : control.selectedIndex;
    // Other colours have other groups.
    update({ [key]: position, ...(key === "colour" && { hidden: [] }) });
  });
  return () => {
    if (follows) {
      const text = catalogues[follows][state[follows]];
      Object.assign(control.lastElementChild, { text: text ?? "", hidden: !text, disabled: !text });
    }
    if (box) control.checked = state[key] === 1;
    else control.selectedIndex = state[key];
  };
}

function about(part) {
  const { kind } = part.dataset;
  part.querySelector(".close").addEventListener("click", () => choose(kind, undefined));
  return (changed) => {
    part.hidden = state[kind] === undefined;
    part.querySelector("h2").textContent = catalogues[kind][state[kind]] ?? "";
    if (changed.includes(kind)) part.open = true;
  };
}

/** The items whose names hold `wanted`: equal ones first, then those that begin with it. */
function matches(wanted) {
  const ranked = [[], [], []];
  for (const [kind, names] of Object.entries(catalogues)) {
    names.forEach((name, position) => {
      const at = name.toLowerCase().indexOf(wanted);
      const rank = at > 0 ? 2 : Number(name.length > wanted.length);
      if (at >= 0) ranked[rank].push({ kind, name, position });
    });
  }
  return ranked.flat();
}

function search(holder) {
  const [field, list] = ["input", "ul"].map((tag) => holder.querySelector(tag));
  const row = (...children) => element("li", {}, ...children);
  const result = ({ kind, name, position }) => {
    const onclick = () => {
      list.replaceChildren();
      choose(kind, position);
      panel.querySelector(`[data-kind=${kind}] summary`).focus({ preventScroll: true });
    };
    return row(element("button", { onclick }, name, " ", element("small", {}, kind)));
  };
  const look = () => {
    const wanted = field.value.trim().toLowerCase();
    const found = wanted ? matches(wanted) : [];
    list.replaceChildren(...found.slice(0, MOST_FOUND).map(result));
    if (found.length > MOST_FOUND) list.append(row(`and ${found.length - MOST_FOUND} more`));
    if (wanted && !found.length) list.append(row(list.dataset.none));
  };
  field.addEventListener("input", look);
  holder.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target === field) {
      event.preventDefault();
      look();
      list.querySelector("button")?.click();
    }
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const stops = [field, ...all("button", list)];
    stops[stops.indexOf(event.target) + step]?.focus();
  });
  addEventListener("click", (event) => holder.contains(event.target) || list.replaceChildren());
}

export function start() {
  const parts = [...all("[data-key]").map(menu), ...all("aside [data-kind]").map(about)];
  const show = (changed) => {
    for (const part of parts) part(changed);
    panel.hidden = all("[data-kind]", panel).every((part) => part.hidden);
  };
  watch(show);
  show([]);
  all("search").forEach(search);
  addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    if (panel.contains(event.target))
      document.querySelector("search input").focus({ preventScroll: true });
    for (const kind of Object.keys(catalogues)) choose(kind, undefined);
  });
  // The panel keeps to the side away from the figure's point that is about to be clicked.
  document.querySelector("main").addEventListener("pointerdown", ({ clientX }) => {
    panel.classList.toggle("left", clientX > innerWidth - 540);
  });
  // The address holds the state, so a link only scrolls.
  for (const link of all("nav a")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      document.querySelector(link.hash).focus({ preventScroll: true });
      document.querySelector(link.hash).scrollIntoView();
    });
  }
}
