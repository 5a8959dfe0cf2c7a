// Draws the charts that the page holds as data. The palette is Okabe and Ito's.
const palette = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"];

function datasetsOf(series, logarithmic) {
  const colour = palette[series.colour % palette.length];
  const points = (ys) => series.x.map((x, i) => ({ x, y: logarithmic && !(ys[i] > 0) ? null : ys[i] }));
  const common = { label: series.label, borderColor: colour, backgroundColor: colour, data: points(series.y) };
  const line = { ...common, showLine: true, pointStyle: "line", pointRadius: 0, borderWidth: 1.8 };
  const band = { ...line, pointStyle: "rect", borderWidth: 0, backgroundColor: colour + "40", order: 2 };
  switch (series.style) {
    case "band": return [{ ...band, label: "" }, { ...band, data: points(series.upper), fill: "-1" }];
    case "points": return [{ ...common, borderWidth: 0, pointRadius: series.x.length > 200 ? 1.5 : 3.5, order: 1 }];
    case "marked_line": return [{ ...line, pointStyle: "circle", pointRadius: 3 }];
    case "dashes": return [{ ...line, borderDash: [6, 4], borderWidth: 1.4 }];
    default: return [line];
  }
}

function shortNumber(value) {
  const size = Math.abs(value);
  const rounded = Number(value.toPrecision(10));
  return size > 0 && (size < 1e-3 || size >= 1e6) ? rounded.toExponential() : String(rounded);
}

// A logarithmic axis that spans decades has a tick at each.
function keepDecades(axis) {
  const decades = axis.ticks.filter(({ value }) => Math.abs(Math.log10(value) % 1) < 1e-9);
  if (decades.length > 1) axis.ticks = decades;
}

function axisOf({ label, log }) {
  const axis = { title: { display: true, text: label }, grid: { color: "#eceef1" }, ticks: { callback: shortNumber, maxRotation: 0 } };
  return log ? { ...axis, type: "logarithmic", afterBuildTicks: keepDecades } : { ...axis, type: "linear" };
}

const legend = { usePointStyle: true, boxWidth: 8, boxHeight: 8, filter: (item) => item.text };

for (const chart of JSON.parse(document.getElementById("charts").textContent)) {
  const add = (parent, tag) => parent.appendChild(document.createElement(tag));
  const figure = add(document.querySelector("main"), "figure");
  add(figure, "figcaption").textContent = chart.title;
  new Chart(add(add(figure, "div"), "canvas"), {
    type: "scatter",
    data: { datasets: chart.series.flatMap((series) => datasetsOf(series, chart.y.log)) },
    options: {
      animation: false,
      maintainAspectRatio: false,
      scales: { x: axisOf(chart.x), y: axisOf(chart.y) },
      plugins: { legend: { display: chart.series.length > 1, labels: legend } },
    },
  });
}
document.body.dataset.drawn = Object.keys(Chart.instances).length;
