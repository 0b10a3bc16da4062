// Names and the rings around chosen items, over a figure. Where a name has room depends on the
// pixels, which change with the screen and with each zoom, so it is found here.

import { catalogues } from "data";
import { shape } from "dom";
import { state } from "state";

// Points within this many pixels of each other count as one.
const CELL = 3;
// A name is tried at these gaps from its place, and in these directions, outward first.
const GAPS = [6, 12, 20, 30, 40, 55, 70, 90, 110, 140];
const TURNS = [0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6, 7, -7, 8].map((x) => (x * Math.PI) / 8);
// A name farther than this gets a line to its place.
const NEAR = 12;
const ruler = document.createElement("canvas").getContext("2d");

export function drawLabels(view) {
  const frame = frameOf(view, "names");
  if (!frame || !view.labels.length) return;
  const taken = obstacles(frame, view);
  const { family, size } = view.plot.layout.font;
  for (const { x, y, texts, colour, reach, bold } of view.labels) {
    const height = bold ? size + 2 : size - 1;
    const font = `${bold ? "bold" : ""} ${height}px ${family}`;
    ruler.font = font;
    texts.forEach((text, i) => {
      const at = [frame.x(x[i]), frame.y(y[i])];
      const half = [ruler.measureText(text).width / 2 + 1, height / 2 + 1.5];
      const spot = frame.holds(...at) && findSpot(frame, taken, at, half, reach);
      if (!spot) return;
      taken.push([...spot.at, ...half]);
      if (spot.gap > NEAR) {
        const [x2, y2] = [0, 1].map((j) =>
          clamp(at[j], spot.at[j] - half[j], spot.at[j] + half[j]),
        );
        const stroke = bold ? colour : "#8592a3";
        frame.layer.append(shape("line", { x1: at[0], y1: at[1], x2, y2, stroke, opacity: 0.7 }));
      }
      frame.layer.append(label(text, spot.at, `font: ${font}; fill: ${colour}`));
    });
  }
}

export function markChosen(view) {
  const frame = frameOf(view, "chosen");
  for (const { items, x, y, visible } of frame ? view.traces : []) {
    const at = items?.kind in catalogues ? items.positions.indexOf(state[items.kind]) : -1;
    const [cx, cy] = at < 0 || visible !== true ? [] : [frame.x(x[at]), frame.y(y[at])];
    if (!frame.holds(cx, cy)) continue;
    const ring = (stroke, width) =>
      shape("circle", { cx, cy, r: 9, fill: "none", stroke, "stroke-width": width });
    frame.layer.append(ring("white", 5), ring("black", 2));
  }
}

/** An empty layer over the plotting area, and the way from data to its pixels. */
function frameOf({ plot }, name) {
  // Plotly offers no public way from data to pixels.
  const { xaxis, yaxis, scene } = plot._fullLayout ?? {};
  plot.querySelector(`.infolayer > .${name}`)?.remove();
  if (scene || !xaxis?._length) return undefined;
  const [width, height] = [xaxis._length, yaxis._length];
  const transform = `translate(${xaxis._offset},${yaxis._offset})`;
  const layer = shape("g", { class: name, transform, "pointer-events": "none" });
  plot.querySelector(".infolayer").append(layer);
  const holds = (x, y) => x >= 0 && x <= width && y >= 0 && y <= height;
  return { layer, holds, x: (at) => xaxis.d2p(at), y: (at) => yaxis.d2p(at) };
}

/** The boxes of the points and arrows, each as [x, y, half width, half height]. */
function obstacles(frame, view) {
  const boxes = new Map();
  const add = (x, y, radius) => {
    const at = [frame.x(x), frame.y(y)];
    const cell = Math.round(at[1] / CELL) * 10000 + Math.round(at[0] / CELL);
    if (frame.holds(...at)) boxes.set(cell, [...at, radius + CELL / 2, radius + CELL / 2]);
  };
  for (const { x, y } of view.plot.layout.annotations) {
    for (let part = 0; part <= 1; part += 0.01) add(part * x, part * y, 0);
  }
  for (const { x, y, mode, marker, visible } of view.traces) {
    if (mode !== "markers" || visible !== true || !marker.opacity) continue;
    for (let i = 0; i < x.length; i++) add(x[i], y[i], marker.size / 2 + 1);
  }
  return [...boxes.values()];
}

/** The nearest place where a box of this `half` size is inside the frame and covers nothing. */
function findSpot(frame, taken, [x, y], [w, h], reach) {
  const near = taken.filter((box) => overlap(box, [x, y, reach + 2 * w, reach + 2 * h]));
  const outward = Math.atan2(y - frame.y(0), x - frame.x(0)) || 0;
  for (const gap of GAPS.filter((each) => each <= reach)) {
    for (const turn of TURNS) {
      const [cos, sin] = [Math.cos(outward + turn), Math.sin(outward + turn)];
      // The edge of the box that faces the place lies `gap` away from it.
      const edge = Math.max(Math.abs(cos), Math.abs(sin));
      const at = [x + cos * (gap + w / edge), y + sin * (gap + h / edge)];
      const box = [...at, w, h];
      const inside = frame.holds(at[0] - w, at[1] - h) && frame.holds(at[0] + w, at[1] + h);
      if (inside && !near.some((other) => overlap(other, box))) return { at, gap };
    }
  }
  return undefined;
}

const overlap = (a, b) =>
  Math.abs(a[0] - b[0]) < a[2] + b[2] && Math.abs(a[1] - b[1]) < a[3] + b[3];

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

const label = (text, [x, y], style) =>
  shape("text", { x, y, style, "text-anchor": "middle", "dominant-baseline": "central" }, text);
