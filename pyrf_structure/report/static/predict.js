// The model's output for one row, and its Shapley values. parts/trial.py describes the model.
"use strict";

const sum = (values) => values.reduce((total, one) => total + one, 0);
const sigmoid = (margin) => 1 / (1 + Math.exp(-margin));
const asShares = (values) => values.map((one) => one / sum(values));

// From a control's text to the number that the trees split on. undefined where the model refuses it.
function encoded({ codes, isDate, gaps, within, fill, needsValue }, text) {
  let value = text === "" ? NaN : isDate ? Date.parse(text) / 864e5 : Number(text);
  if (codes) value = codes[value] ?? NaN;
  if (within) value = Number.isNaN(value) ? (within[1] ?? NaN) : value >= within[0] ? value : NaN;
  if (gaps?.some(([low, high]) => low <= value && value <= high)) value = NaN;
  return !Number.isNaN(value) ? value : needsValue ? undefined : (fill ?? NaN);
}

function goesLeft([variable, missingGoesLeft, bound], row) {
  const value = row[variable];
  if (Number.isNaN(value)) return Boolean(missingGoesLeft);
  if (typeof bound === "number") return value <= bound;
  return bound[value < 0 ? bound.length - 1 : Math.min(Math.trunc(value), bound.length - 1)] === "1";
}

// Adds each node's left child, and its count of rows.
function prepared(tree) {
  if (tree.left) return tree;
  let [splits, leaves] = [0, 0];
  tree.left = tree.nodes.map((code) => (code < 0 ? -1 : 2 * splits++ + 1));
  tree.rows = tree.nodes.map((code) => (code < 0 ? tree.counts[leaves++] : 0));
  for (let node = tree.nodes.length - 1; node >= 0; node--) {
    const left = tree.left[node];
    if (left > 0) tree.rows[node] = tree.rows[left] + tree.rows[left + 1];
  }
  return tree;
}

function leavesOf(model, row) {
  return model.trees.map(prepared).map(({ nodes, left }) => {
    let node = 0;
    while (nodes[node] >= 0) node = left[node] + (goesLeft(model.tests[nodes[node]], row) ? 0 : 1);
    return node;
  });
}

const leafValues = (model, tree, node) => model.values[~model.trees[tree].nodes[node]];

function throughLink({ link, bounds }, margins) {
  if (link === "logistic" && margins.length === 1) return [1 - sigmoid(margins[0]), sigmoid(margins[0])];
  if (link === "logistic" || link === "sigmoid") return margins.map(sigmoid);
  if (link === "softmax") return asShares(margins.map((one) => Math.exp(one - Math.max(...margins))));
  const values = link === "exp" ? margins.map(Math.exp) : margins;
  return values.map((one) => Math.min(Math.max(one, bounds?.[0] ?? -Infinity), bounds?.[1] ?? Infinity));
}

function mapped([kind, first, second], score) {
  if (kind === "clip") return mapped(second, Math.min(Math.max(score, first[0]), first[1]));
  if (kind === "logit") return mapped(second, Math.log(score / (1 - score)));
  if (kind === "sigmoid") return sigmoid(first * score + second);
  if (kind === "power") return second[1] * (Math.max(score, 0) + second[0]) ** first;
  const k = first.findIndex((one) => one > score);
  if (k <= 0) return second.at(k);
  return second[k - 1] + ((score - first[k - 1]) / (first[k] - first[k - 1])) * (second[k] - second[k - 1]);
}

function calibrated(maps, scores) {
  if (maps.length === 1) return [1 - mapped(maps[0], scores.at(-1)), mapped(maps[0], scores.at(-1))];
  const shares = maps.map((one, k) => mapped(one, scores[k]));
  return asShares(sum(shares) ? shares : shares.fill(1));
}

// One value, or the probability of each class.
function outputsOf(model, leaves) {
  const byFold = model.folds.map(({ ends: [first, end], intercept, maps, onMargins }) => {
    const reached = leaves.slice(first, end).map((node, k) => leafValues(model, first + k, node));
    const totals = reached[0].map((_, k) => model.foldWeight * sum(reached.map((one) => one[k])));
    const margins = totals.map((total, k) => model.slope * (total / model.divisor) + (intercept?.[k] ?? 0));
    const scores = onMargins ? margins : throughLink(model, margins);
    return maps.length ? calibrated(maps, scores) : scores;
  });
  const outputs = byFold[0].map((_, k) => sum(byFold.map((one) => one[k])) / byFold.length);
  const overshoots = model.classes && (model.bounds || outputs.some((one) => one < 0)); // as refitted leaves can
  return overshoots ? asShares(outputs.map((one) => Math.max(one, 0))) : outputs;
}

function classOf({ threshold, cutoff }, outputs) {
  if (threshold !== null) return Number(outputs[0] < threshold);
  const weighted = outputs.map((one, k) => one / (cutoff?.[k] ?? 1));
  return weighted.indexOf(Math.max(...weighted));
}

// One for each control, and their base, for one column of the leaf values.
//
// On the way to a leaf, a control has let through a share z of the training rows, and this row if
// o is 1. With f(t) = z (1 - t) + o t, the leaf gives it the integral over t from 0 to 1 of
// (o - z) / f(t), times the leaf's value and the product of all controls' f(t). Each branch adds
// what it changes in that quotient, for all the leaves below it at once.
function shapleyValues(model, row, column) {
  const [points, weights] = model.quadrature;
  const [values, zs, os] = [0, 1, 1].map((start) => model.names.map(() => start));
  let base = 0;
  for (const { nodes, left, rows } of model.trees.map(prepared)) {
    const below = (node, products) => {
      if (nodes[node] < 0) {
        const value = model.values[~nodes[node]][column];
        base += (value * rows[node]) / rows[0];
        return products.map((one) => one * value);
      }
      const test = model.tests[nodes[node]];
      const { control } = model.variables[test[0]];
      const [z, o, taken] = [zs[control], os[control], left[node] + (goesLeft(test, row) ? 0 : 1)];
      const [first, second] = [left[node], left[node] + 1].map((child) => {
        const [zNext, oNext] = [(z * rows[child]) / rows[node], child === taken ? o : 0];
        const [f, fNext] = [(t) => z + (o - z) * t, (t) => zNext + (oNext - zNext) * t];
        [zs[control], os[control]] = [zNext, oNext];
        const sums = below(child, products.map((one, q) => (one * fNext(points[q])) / f(points[q])));
        points.forEach((t, q) => (values[control] += weights[q] * sums[q] * ((oNext - zNext) / fNext(t) - (o - z) / f(t))));
        return sums;
      });
      [zs[control], os[control]] = [z, o];
      return first.map((one, q) => one + second[q]);
    };
    below(0, points.map(() => 1));
  }
  const factor = model.slope / model.divisor;
  return { base: factor * base + (model.intercept?.[column] ?? 0), values: values.map((one) => factor * one) };
}
