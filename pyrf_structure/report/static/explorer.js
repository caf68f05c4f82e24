// The heatmap, the map and the chosen trees, all drawn from one state.
"use strict";

const state = { view: "combined", k: data.k, chosen: [data.shown.indexOf(data.cuts[data.k].centers[0])] };
const places = data.shown.map((_, place) => place);
const currentCut = () => data.cuts[state.k];
const hiddenAxis = { visible: false, fixedrange: true };

function dendrogramTraces() {
  const nodes = places.map((place) => ({ x: place, y: 0, cluster: currentCut().labels[place] }));
  const traces = new Map();
  for (const [first, second, y] of data.merges) {
    const [a, b] = [nodes[first], nodes[second]];
    const cluster = a.cluster === b.cluster ? a.cluster : -1;
    nodes.push({ x: (a.x + b.x) / 2, y, cluster });
    if (!traces.has(cluster)) {
      const line = { color: cluster < 0 ? "#777" : colorOf(cluster), width: 1 };
      traces.set(cluster, { x: [], y: [], yaxis: "y2", mode: "lines", line, hoverinfo: "skip" });
    }
    traces.get(cluster).x.push(a.x, a.x, b.x, b.x, null);
    traces.get(cluster).y.push(a.y, y, y, b.y, null);
  }
  return [...traces.values()];
}

function drawHeatmap() {
  const cells = {
    type: "heatmap",
    z: places.map((row) => places.map((column) => distance(state.view, row, column))),
    text: places.map((row) => places.map((column) => `Trees ${data.shown[row]} and ${data.shown[column]}`)),
    hovertemplate: "%{text}: %{z:.4~r}<extra></extra>",
    colorscale: "Cividis",
    colorbar: { thickness: 10, len: 0.8, y: 0.4, xpad: 4, outlinewidth: 0 },
  };
  const band = {
    type: "bar", x: places, y: places.map(() => 1), width: 1, yaxis: "y3", hoverinfo: "none",
    marker: { color: currentCut().labels.map(colorOf), line: { width: 0 } },
  };
  const guide = { type: "line", line: { color: "#fff", width: 1, dash: "dot" } };
  const [row, column = row] = state.chosen;
  const layout = {
    margin: { t: 4, r: 0, b: 4, l: 0 }, font: plotFont, showlegend: false, hovermode: "closest",
    xaxis: { ...hiddenAxis, range: [-0.5, count - 0.5] },
    yaxis: { ...hiddenAxis, range: [count - 0.5, -0.5], domain: [0, 0.8] },
    yaxis2: { ...hiddenAxis, domain: [0.83, 1], rangemode: "nonnegative" },
    yaxis3: { ...hiddenAxis, domain: [0.805, 0.825], range: [0, 1] },
    shapes: [
      { ...guide, x0: -0.5, x1: count - 0.5, y0: row, y1: row },
      { ...guide, x0: column, x1: column, y0: -0.5, y1: count - 0.5 },
    ],
  };
  return Plotly.react("heatmap", [cells, band, ...dendrogramTraces()], layout, plotOptions);
}

function drawMap() {
  const { x, y, share } = views.get(state.view);
  const { labels, centers } = currentCut();
  const isCenter = data.shown.map((tree) => centers.includes(tree));
  const dots = {
    x, y, mode: "markers", hoverinfo: "text",
    text: places.map((place) => `Tree ${data.shown[place]}, cluster ${labels[place]}`),
    marker: {
      color: labels.map(colorOf), opacity: 0.85,
      symbol: isCenter.map((is) => (is ? "star" : "circle")),
      size: isCenter.map((is) => (is ? 17 : 8)),
      line: { color: "#222", width: isCenter.map(Number) },
    },
  };
  const rings = {
    x: state.chosen.map((place) => x[place]), y: state.chosen.map((place) => y[place]),
    mode: "markers", hoverinfo: "skip", marker: { symbol: "circle-open", size: 26, color: "#222" },
  };
  const axis = (text) => ({ title: { text }, zeroline: false, automargin: true, fixedrange: true });
  const layout = {
    margin: { t: 4, r: 4, b: 4, l: 4 }, font: plotFont, showlegend: false, hovermode: "closest",
    xaxis: axis("MDS 1"), yaxis: { ...axis("MDS 2"), scaleanchor: "x" },
  };
  byId("map-share").textContent = `The map shows ${Math.round(100 * share)}% of the squared distances.`;
  return Plotly.react("map", [dots, rings], layout, plotOptions);
}

function drawLegend() {
  const { sizes, centers } = currentCut();
  byId("legend").replaceChildren(
    ...sizes.slice(0, 24).map((size, cluster) => {
      const entry = element("span", `Cluster ${cluster}: ${format(size)} tree${size > 1 ? "s" : ""}, centre ${centers[cluster]}`);
      entry.prepend(element("span", "", "dot"));
      entry.firstChild.style.background = colorOf(cluster);
      return entry;
    }),
  );
}

function drawChosen() {
  const numbers = state.chosen.map((place) => data.shown[place]);
  const table = byId("pair-distances");
  byId("chosen-title").textContent = `Tree${numbers.length > 1 ? "s" : ""} ${numbers.join(" and ")}`;
  byId("tree").value = numbers[0];
  table.hidden = numbers.length < 2;
  table.tBodies[0].replaceChildren(
    ...(table.hidden ? [] : data.viewNames).map((name) => {
      const row = element("tr", "");
      row.append(element("th", name), element("td", format(distance(name, ...state.chosen)), "number"));
      return row;
    }),
  );
  byId("chosen").querySelectorAll(".tree").forEach((box) => Plotly.purge(box));
  const panels = state.chosen.map((place) => {
    const [tree, cluster, panel] = [data.trees[place], currentCut().labels[place], element("div", "")];
    const title = `Tree ${data.shown[place]}, cluster ${cluster}: ${format(tree.nodes)} nodes, depth ${tree.depth}`;
    panel.append(element("h3", title), element("div", "", "tree"));
    return { panel, tree, color: colorOf(cluster) };
  });
  byId("chosen").replaceChildren(...panels.map(({ panel }) => panel));
  return Promise.all(panels.map(({ panel, tree, color }) => drawTree(panel.lastChild, tree, color)));
}

function drawScoreBySize(box, { n_trees: x, score, low, high }) {
  const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  const traces = [
    { ...edge, y: low },
    { ...edge, y: high, fill: "tonexty", fillcolor: "#e9e9e9" },
    { x, y: score, mode: "lines", line: { color: "#222" }, hovertemplate: "%{x} trees: %{y:.4~r}<extra></extra>" },
  ];
  const axis = (text) => ({ title: { text }, automargin: true, fixedrange: true });
  const layout = {
    margin: { t: 4, r: 16, b: 4, l: 4 }, font: plotFont, showlegend: false,
    xaxis: { ...axis("Number of trees"), type: "log", dtick: 1 }, yaxis: axis(box.dataset.metric),
  };
  Plotly.newPlot(box, traces, layout, plotOptions);
}

async function update(change) {
  Object.assign(state, change);
  document.body.setAttribute("aria-busy", "true");
  drawLegend();
  await Promise.all([drawHeatmap(), drawMap(), drawChosen()]);
  document.body.setAttribute("aria-busy", "false");
}

byId("comparison").onchange = (event) => update({ view: event.target.value });
byId("k").onchange = (event) => update({ k: Number(event.target.value) });
byId("tree").onchange = (event) => update({ chosen: [data.shown.indexOf(Number(event.target.value))] });
if (data.summaryTree) drawTree(byId("summary-tree"), data.summaryTree, "#b39b62");
if (data.scoreBySize) drawScoreBySize(byId("score-by-size"), data.scoreBySize);
update({}).then(() => {
  byId("map").on("plotly_click", ({ points }) => update({ chosen: [points[0].pointIndex] }));
  byId("heatmap").on("plotly_click", ({ points: [point] }) => {
    update({ chosen: [...new Set(point.data.type === "heatmap" ? [point.y, point.x] : [point.x])] });
  });
});
