// Names and the rings around chosen items, over a figure. Where a name has room depends on the
// pixels, which change with the screen and with each zoom, so it is found here.

import { catalogues } from "data";
import { shape } from "dom";
import { state } from "state";

// Room is judged on a grid of this many pixels.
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
  const room = roomIn(frame, view);
  const { family, size } = view.plot.layout.font;
  const [middleX, middleY] = [frame.x(0), frame.y(0)];
  for (const { x, y, texts, colour, reach, bold } of view.labels) {
    const height = bold ? size + 2 : size - 1;
    const font = `${bold ? "bold" : ""} ${height}px ${family}`;
    ruler.font = font;
    texts.forEach((text, i) => {
      const at = [frame.x(x[i]), frame.y(y[i])];
      const half = [ruler.measureText(text).width / 2 + 1, height / 2 + 1.5];
      const outward = Math.atan2(at[1] - middleY, at[0] - middleX) || 0;
      const spot = frame.holds(...at) && findSpot(room, at, half, outward, reach);
      if (!spot) return;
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
  return { layer, width, height, holds, x: (at) => xaxis.d2p(at), y: (at) => yaxis.d2p(at) };
}

/** Which cells hold a point, an arrow or a name. */
function roomIn(frame, view) {
  const across = Math.ceil(frame.width / CELL) + 1;
  const taken = new Uint8Array(across * (Math.ceil(frame.height / CELL) + 1));
  const rows = function* ([x, y], [w, h]) {
    const [left, right] = [x - w, x + w].map((at) => Math.floor(clamp(at, 0, frame.width) / CELL));
    const [top, bottom] = [y - h, y + h].map((at) => Math.floor(clamp(at, 0, frame.height) / CELL));
    for (let row = top; row <= bottom; row++) yield [row * across + left, row * across + right + 1];
  };
  const take = (at, half) => {
    for (const [from, to] of rows(at, half)) taken.fill(1, from, to);
  };
  const free = (at, half) =>
    [-1, 1].every((side) => frame.holds(at[0] + side * half[0], at[1] + side * half[1])) &&
    [...rows(at, half)].every(([from, to]) => !taken.subarray(from, to).includes(1));
  const seen = new Set();
  const occupy = (x, y, radius) => {
    const cell = Math.round(y) * 10000 + Math.round(x);
    if (frame.holds(x, y) && !seen.has(cell)) take([x, y], [radius, radius]);
    seen.add(cell);
  };
  for (const { x, y, mode, marker, visible } of view.traces) {
    if (mode !== "markers" || visible !== true || !marker.opacity) continue;
    const radius = marker.size / 2 + 1;
    for (let i = 0; i < x.length; i++) occupy(frame.x(x[i]), frame.y(y[i]), radius);
  }
  for (const { x, y } of view.plot.layout.annotations) {
    for (let part = 0; part <= 1; part += 0.01) occupy(frame.x(part * x), frame.y(part * y), 1);
  }
  return { take, free };
}

function findSpot(room, [x, y], half, outward, reach) {
  for (const gap of GAPS.filter((each) => each <= reach)) {
    for (const turn of TURNS) {
      const [cos, sin] = [Math.cos(outward + turn), Math.sin(outward + turn)];
      // The edge of the box that faces the place lies `gap` away from it.
      const edge = Math.max(Math.abs(cos), Math.abs(sin));
      const at = [x + cos * (gap + half[0] / edge), y + sin * (gap + half[1] / edge)];
      if (room.free(at, half)) {
        room.take(at, half);
        return { at, gap };
      }
    }
  }
  return undefined;
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

const label = (text, [x, y], style) =>
  shape("text", { x, y, style, "text-anchor": "middle", "dominant-baseline": "central" }, text);
