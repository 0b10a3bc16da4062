// Drawing the figures for the state: those in view at once, and the others when there is time.

import { catalogues, page, resolve } from "data";
import { all } from "dom";
import { drawLabels, markChosen } from "overlay";
import { choose, state, toggleGroup, watch } from "state";

// A narrower figure is on a phone, where a swipe must scroll.
const NARROW = 420;
const touch = matchMedia("(pointer: coarse)").matches;

export const views = all("figure").map(viewOf);

export function viewOf(figure) {
  const spec = page.blocks[figure.dataset.block];
  return { figure, plot: figure.querySelector(".plot"), spec, used: new Set(), stale: true };
}

export function draw(view, chosen = state) {
  const { figure, plot } = view;
  view.stale = false;
  view.used = new Set(["hidden"]);
  const chart = resolve(view.spec.chart, chosen, view.used);
  figure.hidden = !chart;
  view.width = plot.clientWidth;
  if (!chart || !view.width) return Promise.resolve();
  view.traces = present(chart.data).map((trace) => ({ ...trace, visible: visibility(trace) }));
  view.labels = present(chart.labels).filter((each) => visibility(each) === true);
  const layout = fitted(chart.layout, view.width, chosen);
  const data = view.traces.map(({ items, ...trace }) => trace);
  if (layout.scene) data.push(...chosenIn3d(view));
  const image = { ...page.config.toImageButtonOptions, filename: figure.dataset.name };
  plot.style.height = `${layout.height}px`;
  const first = !plot.on;
  const drawn = Plotly.react(plot, data, layout, { ...page.config, toImageButtonOptions: image });
  if (first) listen(view);
  return drawn;
}

const visibility = ({ legendgroup, visible }) =>
  state.hidden.includes(legendgroup) === (visible === "legendonly") ? true : "legendonly";

/** The marks of nested lists, without those whose picks gave nothing. */
const present = (marks) =>
  marks.flat(Infinity).filter((mark) => mark && !["x", "y"].some((key) => lacks(mark, key)));

const lacks = (mark, key) => key in mark && mark[key] == null;

function fitted(layout, width, chosen) {
  const narrow = width < NARROW;
  const square = layout.scene || layout.yaxis?.scaleanchor;
  const legend = { orientation: "h", x: 0, xanchor: "left", y: 1.01, yanchor: "bottom" };
  // A title goes below, where no legend is.
  const title = { x: 1, xanchor: "right", xref: "paper", y: 0, yanchor: "bottom", pad: { b: 5 } };
  const below = (layout.title.text ? 22 : 0) - (layout.xaxis?.title.text === "" ? 24 : 0);
  return {
    ...layout,
    ...Object.fromEntries(["shapes", "images", "annotations"].map((x) => [x, present(layout[x])])),
    width,
    height: square ? Math.min(layout.height, 1.25 * width) : layout.height,
    font: { ...layout.font, size: narrow ? 11 : layout.font.size },
    margin: { ...layout.margin, t: 12, b: layout.margin.b + below, ...(narrow && { l: 8, r: 8 }) },
    title: { ...layout.title, ...title },
    legend: { ...layout.legend, ...legend, tracegroupgap: 0, itemdoubleclick: false },
    ...((touch || narrow) && !layout.scene && { dragmode: false }),
    ...(narrow && layout.scene && { scene: shrunk(layout.scene) }),
    // A zoom lasts until other components are chosen.
    uirevision: [chosen.x, chosen.y, chosen.z, chosen.component].join(),
  };
}

function shrunk(scene) {
  const sides = Object.entries(scene.aspectratio).map(([axis, side]) => [axis, 0.75 * side]);
  return { ...scene, aspectratio: Object.fromEntries(sides) };
}

/** A scene has no overlay, so its chosen points are traces. */
function chosenIn3d(view) {
  return view.traces.flatMap(({ items, x, y, z, visible }) => {
    if (!(items?.kind in catalogues)) return [];
    view.used.add(items.kind);
    const at = items.positions.indexOf(state[items.kind]);
    if (at < 0 || visible !== true) return [];
    const marker = { symbol: "circle-open", size: 11, color: "black" };
    const look = { type: "scatter3d", mode: "markers", showlegend: false, hoverinfo: "skip" };
    return [{ ...look, x: [x[at]], y: [y[at]], z: [z[at]], marker }];
  });
}

function listen(view) {
  const { plot } = view;
  const decorate = () => {
    drawLabels(view);
    markChosen(view);
  };
  // Plotly may finish its first drawing before anything can listen.
  decorate();
  plot.on("plotly_afterplot", decorate);
  plot.on("plotly_relayout", decorate);
  plot.on("plotly_click", ({ points: [point] }) => {
    const items = view.traces[point.curveNumber]?.items;
    if (items) choose(items.kind, items.positions[point.pointNumber]);
  });
  plot.on("plotly_legendclick", ({ curveNumber }) => {
    const { legendgroup } = view.traces[curveNumber];
    if (legendgroup) toggleGroup(legendgroup);
    return !legendgroup;
  });
  // On a touch screen a scene lets swipes through until it is tapped.
  plot.addEventListener("click", () => plot.classList.add("turning"));
}

function inView({ figure }) {
  const { top, bottom } = figure.getBoundingClientRect();
  return figure.closest("aside") || (bottom > 0 && top < innerHeight);
}

let timer;

function drawStale() {
  for (const view of views) if (view.stale && inView(view)) draw(view);
  clearTimeout(timer);
  const next = views.find((view) => view.stale);
  document.body.ariaBusy = Boolean(next);
  // The pause lets a click through between two figures.
  timer = next && setTimeout(() => draw(next).then(drawStale), next.width ? 250 : 20);
}

export function start() {
  watch((changed) => {
    for (const view of views) {
      view.stale ||= changed.some((key) => view.used.has(key));
      if (!view.stale && view.traces) markChosen(view);
    }
    drawStale();
  });
  const resized = new ResizeObserver(() => {
    for (const view of views) view.stale ||= view.plot.clientWidth !== view.width;
    drawStale();
  });
  for (const { plot } of views) resized.observe(plot);
  addEventListener("scroll", drawStale, { passive: true });
  drawStale();
}
