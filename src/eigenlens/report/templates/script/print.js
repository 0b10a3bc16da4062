// Printing the whole page: at the paper's width, with every component, and with still scenes.

import { page } from "data";
import { all, element } from "dom";
import { draw, viewOf, views } from "figures";
import { state } from "state";

// A printer does not wait for timers, so nothing here may. It does wait for promises.
async function prepare() {
  document.body.classList.add("printing");
  await Promise.all(views.flatMap((view) => [draw(view), ...otherOptions(view)]));
  for (const { plot } of views) freeze(plot);
}

function otherOptions({ figure, spec }) {
  const size = page.menus.find((menu) => menu.key === spec.each)?.size ?? 0;
  const options = [...Array(size).keys()].filter((option) => option !== state[spec.each]);
  return options.reverse().map((option) => {
    const copy = figure.cloneNode();
    copy.classList.add("for-print");
    copy.append(element("div", { className: "plot" }));
    figure.after(copy);
    return draw(viewOf(copy), { ...state, [spec.each]: option });
  });
}

/** WebGL's canvas prints blank, so a scene is copied onto a plain one. */
function freeze(plot) {
  const scene = plot._fullLayout?.scene?._scene?.glplot;
  if (!scene) return;
  scene.redraw();
  const { width, height, style } = scene.canvas;
  const still = element("canvas", { width, height, className: "for-print", style: style.cssText });
  still.getContext("2d").drawImage(scene.canvas, 0, 0);
  scene.canvas.after(still);
}

function restore() {
  for (const each of all(".for-print")) {
    for (const plot of all(".plot", each)) Plotly.purge(plot);
    each.remove();
  }
  document.body.classList.remove("printing");
}

export function start() {
  addEventListener("beforeprint", prepare);
  addEventListener("afterprint", restore);
}
