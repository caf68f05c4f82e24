// One tree as an icicle: the root on the left, a few levels at a time.
"use strict";

function wrap(text, letters) {
  return text.match(new RegExp(`\\S.{0,${letters - 1}}(?=\\s|$)|\\S{1,${letters + 6}}`, "gsu")) ?? [];
}

function drawTree(box, tree, color) {
  const parents = [""];
  const shares = [1];
  tree.variable.forEach((variable, node) => {
    if (variable < 0) return;
    parents.push(String(node), String(node));
    shares.push(shares[node] / 2, shares[node] / 2);
  });
  const levels = Math.min(tree.depth + 1, Math.max(3, Math.min(5, Math.floor(box.clientWidth / 135))));
  const letters = Math.max(8, Math.floor(box.clientWidth / levels / 7.5));
  const words = tree.variable.map((variable, node) => {
    const text = data.texts[tree.text[node]];
    return variable < 0 ? [text] : [data.variables[variable], text];
  });
  const lines = (parts, width, most) => {
    const all = parts.flatMap((part) => wrap(part, width));
    return all.slice(0, most).map(plain).join("<br>") + (all.length > most ? "…" : "");
  };
  box.style.height = `${Math.max(160, 2 ** (levels - 1) * 46 + 40)}px`;
  const trace = {
    type: "icicle",
    ids: parents.map((_, node) => String(node)),
    parents,
    values: shares, // halves at every split, so that each level in view has room for its text
    branchvalues: "total",
    labels: words.map((parts) => lines(parts, letters, 4)),
    hovertext: words.map((parts) => lines(parts, 40, 12)),
    hoverinfo: "text",
    sort: false,
    maxdepth: levels,
    textposition: "middle center",
    textfont: { color: "#222" },
    leaf: { opacity: 1 },
    root: { color: `${color}40` },
    marker: { colors: tree.variable.map((variable) => (variable < 0 ? "#e9e9e9" : `${color}40`)) },
    tiling: { pad: 1 },
  };
  const layout = { margin: { t: 24, r: 0, b: 0, l: 0 }, font: plotFont };
  return Plotly.react(box, [trace], layout, plotOptions);
}
