// Tables that sort, filter and download, and the facts about a chosen item.

import { catalogues, page, resolve } from "data";
import { all, element } from "dom";
import { choose, state, watch } from "state";

const PAGE_ROWS = 10;
const natural = new Intl.Collator("en", { numeric: true }).compare;
const FORMATS = {
  number: new Intl.NumberFormat("en", { maximumSignificantDigits: 4 }),
  whole: new Intl.NumberFormat("en", { maximumFractionDigits: 0 }),
  exact: new Intl.NumberFormat("en", {
    maximumSignificantDigits: 6,
    roundingPriority: "morePrecision",
    maximumFractionDigits: 0,
  }),
  extreme: new Intl.NumberFormat("en", { notation: "scientific", maximumSignificantDigits: 4 }),
  share: new Intl.NumberFormat("en", { style: "percent" }),
};

const absent = (value) => value == null || Number.isNaN(value);

function text(value, form) {
  if (absent(value)) return "–";
  if (form === "picture" && value) return element("img", { src: value, alt: "" });
  if (typeof value === "string") return value;
  const size = Math.abs(value);
  if (!size) value = 0; // Not "-0".
  if (form !== "number") return FORMATS[form].format(value);
  if (size && (size < 1e-4 || size >= 1e12)) return FORMATS.extreme.format(value);
  return FORMATS[size >= 1000 ? "whole" : form].format(value);
}

/** Call `show` with the block of `holder`, now and whenever a key that it reads changes. */
function follow(holder, show) {
  const used = new Set();
  const refresh = () => show(resolve(page.blocks[holder.dataset.block], state, used));
  watch((changed) => changed.some((key) => used.has(key)) && refresh());
  refresh();
}

function facts(list) {
  follow(list, ({ entries }) => {
    const known = entries.filter(({ values }) => !absent(values) && values !== "");
    const entry = ({ title, values, form }) =>
      element("div", {}, element("dt", {}, title), element("dd", {}, text(values, form)));
    list.replaceChildren(...known.map(entry));
  });
}

function listing(holder) {
  const find = (selector) => holder.querySelector(selector);
  // `rows` are those that pass the filter, in their order.
  const view = { columns: [], rows: [], first: 0, sorted: -1, falling: false, items: undefined };
  const arrange = () => {
    const wanted = find("input")?.value.toLowerCase();
    const texts = view.columns.filter(({ form }) => form === "text");
    const passes = (row) => texts.some(({ values }) => values[row]?.toLowerCase().includes(wanted));
    const [{ values: names }] = view.columns;
    view.rows = [...names.keys()].filter((row) => !absent(names[row]) && (!wanted || passes(row)));
    if (view.sorted >= 0) view.rows.sort(order(view.columns[view.sorted], view.falling));
    turnTo(0);
  };
  const turnTo = (first) => {
    view.first = first;
    const shown = find(".tools") ? view.rows.slice(first, first + PAGE_ROWS) : view.rows;
    find("tbody").replaceChildren(...shown.map((row) => tableRow(view, row)));
    if (!find(".tools")) return;
    const range = shown.length ? `${first + 1} to ${first + shown.length}` : "0";
    find("output").value = `${range} of ${view.rows.length.toLocaleString("en")}`;
    find(".previous").disabled = first === 0;
    find(".next").disabled = first + PAGE_ROWS >= view.rows.length;
  };
  const actions = {
    ".previous": () => turnTo(view.first - PAGE_ROWS),
    ".next": () => turnTo(view.first + PAGE_ROWS),
    ".download": () => download(view, holder.dataset.name),
  };
  for (const [selector, act] of Object.entries(actions))
    find(selector)?.addEventListener("click", act);
  find("input")?.addEventListener("input", arrange);
  all("th", holder).forEach((head, column, heads) => {
    head.addEventListener("click", () => {
      view.falling = view.sorted === column && !view.falling;
      view.sorted = column;
      for (const each of heads) each.ariaSort = null;
      head.ariaSort = view.falling ? "descending" : "ascending";
      arrange();
    });
  });
  follow(holder, ({ columns, items }) => {
    holder.hidden = columns[0].values?.every(absent) ?? true;
    if (holder.hidden) return;
    Object.assign(view, { columns, items });
    arrange();
  });
}

function order({ values, form }, falling) {
  const compare = form === "text" ? natural : (a, b) => a - b;
  return (a, b) =>
    absent(values[a]) - absent(values[b]) || (falling ? -1 : 1) * compare(values[a], values[b]);
}

function tableRow({ columns, items }, row) {
  const cells = columns.map(({ title, values, form }) => {
    const cell = element("td", { className: form === "text" ? "" : "number" });
    cell.dataset.title = title;
    if (form === "share") cell.style.setProperty("--share", `${100 * values[row]}%`);
    cell.append(text(values[row], form));
    return cell;
  });
  if (items?.kind in catalogues) {
    const onclick = () => choose(items.kind, items.positions[row]);
    cells[0].replaceChildren(element("button", { onclick }, cells[0].textContent));
  }
  return element("tr", {}, ...cells);
}

function download({ columns: every, rows }, name) {
  const columns = every.filter(({ form }) => form !== "picture");
  const [formula, harmless] = page.formulas.map((pattern) => new RegExp(pattern));
  const cell = (value, single) => {
    if (absent(value)) return "";
    if (typeof value !== "string") return single ? Number(value.toPrecision(7)) : value;
    const guard = formula.test(value) && !harmless.test(value) ? "'" : "";
    return `"${guard}${value.replaceAll('"', '""')}"`;
  };
  const lines = [
    columns.map(({ title }) => cell(title)),
    ...rows.map((row) =>
      columns.map(({ values }) => cell(values[row], values instanceof Float32Array)),
    ),
  ];
  const href = URL.createObjectURL(new Blob([lines.join("\n"), "\n"], { type: "text/csv" }));
  element("a", { href, download: `${name}.csv` }).click();
}

export function start() {
  all("dl[data-block]").forEach(facts);
  all(".listing").forEach(listing);
}
