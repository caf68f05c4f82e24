// The embedded results, and small helpers. A "place" is a mapped tree's position in dendrogram order.
"use strict";

const byId = (id) => document.getElementById(id);
const all = (selector) => document.querySelectorAll(selector);
const data = JSON.parse(byId("payload").textContent);
const count = data.mapped.length;
const format = (value) => value.toLocaleString("en", { maximumSignificantDigits: Number.isInteger(value) ? 15 : 4 });
const colorOf = (cluster, cut) => (cut === "1" ? "#8a8a8a" : data.palette[cluster % data.palette.length]);

function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children); // as text, never as markup
  return made;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function unpack(base64) {
  return new Float32Array(Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0)).buffer);
}

const comparisons = data.comparisons.map(({ name, share, distances, x, y }) => {
  return { name, share, distances: unpack(distances), x: unpack(x), y: unpack(y) };
});

function distance(comparison, first, second) {
  if (first === second) return 0;
  const [low, high] = [Math.min(first, second), Math.max(first, second)];
  return comparison.distances[(low * (2 * count - low - 1)) / 2 + high - low - 1];
}
