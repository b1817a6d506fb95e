// Sums by function, by module, and by caller or callee. A total counts each stack once, however it recurses.

import { once } from './cache.js';
import { noNode, rootNode } from './paths.js';
import { Mark, hasMark } from './profile.js';

/**
 * @typedef {import('./analysis.js').Analysis} Analysis
 * @typedef {import('./analysis.js').Costs} Costs
 * @typedef {import('./analysis.js').Item} Item
 */

/**
 * An item for each label that some node with a cost has as its key.
 * @param {Analysis} analysis
 * @param {Int32Array} keys for each node: a label, or -1 to leave it out
 * @returns {Item[]}
 */
function sumByKey(analysis, keys) {
  const count = analysis.profile.names.length;
  const outermost = analysis.paths.outermost(keys, count);
  /** @type {Map<Costs, { self: Float64Array, total: Float64Array }>} */
  const known = new Map();
  const sums = (/** @type {Costs} */ costs) =>
    known.get(costs) ??
    once(known, costs, () => {
      const self = new Float64Array(count);
      const total = new Float64Array(count);
      for (let node = 1; node < keys.length; node++) {
        if (keys[node] < 0) continue;
        self[keys[node]] += costs.self[node];
        if (outermost[node]) total[keys[node]] += costs.total[node];
      }
      return { self, total };
    });
  /** @type {Item[]} */
  const items = [];
  sums(analysis.costs).total.forEach((weight, label) => {
    if (weight === 0) return;
    items.push({ label, self: (costs) => sums(costs).self[label], total: (costs) => sums(costs).total[label] });
  });
  return items;
}

/**
 * @param {Analysis} analysis
 * @returns {Item[]}
 */
export function functionItems(analysis) {
  return once(analysis.known, 'functions', () => sumByKey(analysis, analysis.paths.label));
}

/**
 * Each module has the label of one of its functions. A label that stands for no code is an item of its own.
 * @param {Analysis} analysis
 * @returns {Item[]}
 */
export function moduleItems(analysis) {
  return once(analysis.known, 'modules', () => {
    const { profile, paths } = analysis;
    /** @type {number[]} */
    const firstLabels = [];
    const keyOfLabel = profile.labels.module.map((module, label) =>
      hasMark(profile, label, Mark.code) ? (firstLabels[module] ??= label) : label,
    );
    const keys = new Int32Array(paths.size);
    for (let node = 0; node < keys.length; node++) keys[node] = keyOfLabel[paths.label[node]];
    return sumByKey(analysis, keys);
  });
}

/**
 * A flat profile knows only how many calls there were.
 * @param {Analysis} analysis
 * @param {number} centre
 * @param {'callers' | 'callees'} side
 * @returns {Item[]}
 */
function flatNeighbours(analysis, centre, side) {
  const { calls } = analysis.profile;
  const { label, ofPlace, isMerged } = analysis.paths;
  const [near, far] = side === 'callers' ? [calls.callee, calls.site] : [calls.site, calls.callee];
  const labelOf = (/** @type {number} */ frame) =>
    frame === 0 || ofPlace[frame] === noNode || isMerged[frame] ? -1 : label[ofPlace[frame]];
  const counts = new Map();
  calls.count.forEach((count, i) => {
    if (!analysis.selection.hasThread[calls.thread[i]] || labelOf(near[i]) !== centre || labelOf(far[i]) < 0) return;
    counts.set(labelOf(far[i]), (counts.get(labelOf(far[i])) ?? 0) + count);
  });
  return [...counts].map(([key, count]) => ({
    label: key,
    self: (costs) => (costs === analysis.calls ? count : 0),
    total: () => 0,
  }));
}

/**
 * The figures of a neighbour are those of the calls between the two: `total` is all that they cost, and `self` the
 * part in the function that was called.
 * @param {Analysis} analysis
 * @param {number} centre
 * @param {'callers' | 'callees'} side
 */
export function neighbourItems(analysis, centre, side) {
  if (analysis.profile.isFlat) return flatNeighbours(analysis, centre, side);
  const { label, parent, size } = analysis.paths;
  const keys = new Int32Array(size).fill(-1);
  for (let node = 1; node < size; node++) {
    if (parent[node] === rootNode) continue;
    if (side === 'callers' && label[node] === centre) keys[node] = label[parent[node]];
    if (side === 'callees' && label[parent[node]] === centre) keys[node] = label[node];
  }
  return sumByKey(analysis, keys);
}
