// The embedded results, and small helpers. A "place" is a tree's position in dendrogram order.
"use strict";

const data = JSON.parse(document.getElementById("payload").textContent);
const count = data.shown.length;
const plotOptions = { displayModeBar: false, responsive: true };
const plotFont = { family: "system-ui, sans-serif", size: 12, color: "#222" };

const byId = (id) => document.getElementById(id);
const colorOf = (cluster) => data.palette[cluster % data.palette.length];
const format = (value) => value.toLocaleString("en", { maximumSignificantDigits: 6 });

// Plotly reads a subset of HTML in its labels; users' names must stay text.
const plain = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function unpack(base64) {
  return new Float32Array(Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0)).buffer);
}

const views = new Map(
  data.viewNames.map((name) => {
    const { distances, x, y, share } = data.views[name];
    return [name, { distances: unpack(distances), x: [...unpack(x)], y: [...unpack(y)], share }];
  }),
);

function distance(name, first, second) {
  if (first === second) return 0;
  const [low, high] = [Math.min(first, second), Math.max(first, second)];
  return views.get(name).distances[(low * (2 * count - low - 1)) / 2 + high - low - 1];
}
