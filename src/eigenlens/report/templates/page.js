const pool = JSON.parse(document.getElementById("pool").textContent);

// Plotly writes into what it is given, so each drawing gets its own copy of a view.
const unpack = (view) =>
  JSON.parse(JSON.stringify(view), (_, value) =>
    value?.$pool === undefined ? value : structuredClone(pool[value.$pool]));

for (const figure of document.querySelectorAll("figure")) {
  const views = JSON.parse(figure.querySelector("script").textContent);
  const menus = [...figure.querySelectorAll("select")];
  const plot = figure.querySelector(".plot");
  const image = { ...CONFIG.toImageButtonOptions, filename: figure.dataset.name };
  const draw = () => {
    const { data, layout } = unpack(views[menus.map((menu) => menu.selectedIndex).join()]);
    plot.style.height = `${layout.height}px`;
    Plotly.react(plot, data, layout, { ...CONFIG, toImageButtonOptions: image });
  };
  figure.querySelector(".menus")?.addEventListener("change", draw);
  draw();
}
