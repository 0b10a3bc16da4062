for (const figure of document.querySelectorAll("figure")) {
  const spec = JSON.parse(figure.querySelector("script").textContent);
  const image = { ...CONFIG.toImageButtonOptions, filename: figure.dataset.name };
  Plotly.newPlot(figure.querySelector(".plot"), spec.data, spec.layout, {
    ...CONFIG,
    toImageButtonOptions: image,
  });
}
