// What is true of the rows in a branch. The k-th split of a tree has the children 2k + 1 and 2k + 2.
"use strict";

const LEAF = -1;

function splitsOf(tree) {
  tree.splits ??= tree.tests.flatMap((test, node) => (test >= 0 ? [node] : []));
  return tree.splits;
}

function childrenOf(tree, node) {
  const k = splitsOf(tree).indexOf(node);
  return k < 0 ? [] : [2 * k + 1, 2 * k + 2];
}

const parentOf = (tree, node) => splitsOf(tree)[Math.floor((node - 1) / 2)];

// From a child of the root down to the node.
function pathTo(tree, node) {
  const path = [];
  for (; node > 0; node = parentOf(tree, node)) path.unshift(node);
  return path;
}

// The test of the node's parent, as this node's rows meet it.
function sideOf(tree, node) {
  const [variable, gapGoesLeft, bound, boundGoesLeft] = data.tests[tree.tests[parentOf(tree, node)]];
  const isLeft = node % 2 === 1;
  return { variable, isLeft, bound, hasBound: boundGoesLeft === isLeft, hasGaps: gapGoesLeft === isLeft };
}

// Text and elements. Users' words are isolated, so that their direction cannot turn the rest.
function conditionOf(tree, node) {
  const own = sideOf(tree, node);
  const earlier = pathTo(tree, parentOf(tree, node)).map((one) => sideOf(tree, one)).filter((one) => one.variable === own.variable);
  const name = html("bdi", { "data-name": own.variable }, data.variables[own.variable]);
  const words = Array.isArray(own.bound) ? onLevels(own, earlier) : onNumbers(own);
  if (words === null) return [name, own.hasGaps ? " is missing" : " has none of its known values"];
  const hasGaps = [own, ...earlier].every((one) => one.hasGaps);
  return [name, ...words, hasGaps ? " or missing" : ""];
}

// Both give null where no known value gets through.
function onNumbers({ isLeft, bound, hasBound }) {
  if (bound === null) return hasBound ? [" is not missing"] : null;
  const sign = isLeft ? (hasBound ? "≤" : "<") : hasBound ? "≥" : ">";
  return [` ${sign} ${bound}`];
}

function onLevels(own, earlier) {
  const passes = (code, { bound, isLeft }) => bound.includes(code) === isLeft;
  const names = data.levels[own.variable];
  const arriving = [...names.keys()].filter((code) => earlier.every((one) => passes(code, one)));
  const [taken, refused] = [true, false].map((wanted) => arriving.filter((code) => passes(code, own) === wanted));
  if (!taken.length) return null;
  const isShorterByRefusal = refused.length > 0 && refused.length < taken.length;
  const codes = isShorterByRefusal ? refused : taken;
  const verbs = isShorterByRefusal ? [" is not ", " is none of "] : [" is ", " is one of "];
  return [verbs[Number(codes.length > 1)], ...codes.flatMap((code, k) => [k ? ", " : "", html("bdi", {}, names[code])])];
}
