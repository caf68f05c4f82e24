// The mapped trees as dots, with the centre trees as stars on top.
"use strict";

const STAR = "M12,1.5l3,7.2 7.7,.6-5.9,5 1.8,7.6L12,17.8l-6.6,4.1 1.8-7.6-5.9-5 7.7-.6z";

// In percent of a square, at one scale both ways.
function mapPoints({ x, y }) {
  const ends = [x, y].map((values) => [Math.min(...values), Math.max(...values)]);
  const scale = 90 / (Math.max(...ends.map(([low, high]) => high - low)) || 1);
  const [middleX, middleY] = ends.map(([low, high]) => (low + high) / 2);
  return data.mapped.map((_, place) => ({ cx: 50 + scale * (x[place] - middleX), cy: 50 - scale * (y[place] - middleY) }));
}

view(["comparison", "cut"], ({ comparison, cut }) => {
  const points = mapPoints(comparisons[comparison]);
  const { labels, centers } = data.cuts[cut];
  const name = (place) => `Tree ${data.mapped[place]}${cut === "1" ? "" : `, cluster ${labels[place]}`}`;
  const dots = points.map((point, place) => {
    const look = { ...point, r: 1.2, fill: colorOf(labels[place], cut), "fill-opacity": 0.8 };
    return svg("circle", { ...look, "data-tree": data.mapped[place] }, svg("title", {}, name(place)));
  });
  const stars = centers.map((tree) => {
    const place = placeOf(String(tree));
    const style = `left: ${points[place].cx}%; top: ${points[place].cy}%`;
    const shape = svg("svg", { viewBox: "0 0 24 24" }, svg("path", { d: STAR, fill: colorOf(labels[place], cut) }));
    return html("button", { class: "star", "data-tree": tree, title: `${name(place)}, a centre tree`, style }, shape);
  });
  byId("dots").replaceChildren(...dots, svg("g", { id: "rings" }));
  byId("stars").replaceChildren(...stars);
  byId("map-share").textContent = `${Math.round(100 * comparisons[comparison].share)}%`;
});

view(["comparison", "cut", "tree", "other"], ({ comparison, tree, other }) => {
  const points = mapPoints(comparisons[comparison]);
  const places = [tree, other].map(placeOf).filter((place) => place >= 0);
  byId("rings").replaceChildren(...places.map((place) => svg("circle", { ...points[place], r: 4, class: "ring" })));
});
