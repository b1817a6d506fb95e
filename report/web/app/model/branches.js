// The call tree, top down and bottom up. A branch finds its children only when it is opened or drawn, so the size of
// the whole tree does not matter.

import { rootNode } from './paths.js';
import { Label } from './profile.js';

/**
 * @typedef {import('./analysis.js').Analysis} Analysis
 * @typedef {import('./analysis.js').Costs} Costs
 * @typedef {import('./analysis.js').Item} Item
 */

export class Branch {
  /**
   * @param {Analysis} analysis
   * @param {Item} item
   * @param {() => Branch[]} findChildren
   * @param {number} [node] in the analysis's paths, if the tree is top down
   */
  constructor(analysis, { label, self, total }, findChildren, node = -1) {
    this.analysis = analysis;
    this.label = label;
    this.self = self;
    this.total = total;
    this.weight = total(analysis.costs);
    this.findChildren = findChildren;
    this.node = node;
    /** @type {Branch[] | undefined} */
    this.knownChildren = undefined;
  }

  /**
   * Heaviest first. Those below the minimum percentage are joined into one, at the end.
   * @returns {Branch[]}
   */
  get children() {
    if (this.knownChildren) return this.knownChildren;
    const {
      minimum,
      profile: { names },
    } = this.analysis;
    const all = this.findChildren().sort((a, b) => b.weight - a.weight || (names[a.label] < names[b.label] ? -1 : 1));
    const isKept = (/** @type {Branch} */ { weight, label }) => weight >= minimum || label === Label.truncated;
    const small = all.filter((child) => !isKept(child));
    const total = (/** @type {Costs} */ costs) => small.reduce((sum, child) => sum + child.total(costs), 0);
    const other =
      small.length > 0 ? [new Branch(this.analysis, { label: Label.other, self: total, total }, () => [])] : [];
    return (this.knownChildren = [...all.filter(isKept), ...other]);
  }
}

/**
 * @param {Analysis} analysis
 * @param {number} node
 * @returns {Branch}
 */
function topDown(analysis, node) {
  const { paths } = analysis;
  /** @type {Item} */
  const item = { label: paths.label[node], self: (costs) => costs.self[node], total: (costs) => costs.total[node] };
  return new Branch(
    analysis,
    item,
    () =>
      paths
        .children(node)
        .filter((child) => analysis.costs.total[child] > 0)
        .map((child) => topDown(analysis, child)),
    node,
  );
}

/**
 * @param {Analysis} analysis
 * @param {number} label
 * @param {number[]} leaves the nodes at which this branch's cost fell
 * @param {number[]} callers for each of them, the node that comes next on the way up
 * @returns {Branch}
 */
function bottomUp(analysis, label, leaves, callers) {
  const { paths } = analysis;
  /** @type {Item} */
  const item = {
    label,
    self: (costs) => leaves.reduce((sum, leaf, i) => (callers[i] === rootNode ? sum + costs.self[leaf] : sum), 0),
    total: (costs) => leaves.reduce((sum, leaf) => sum + costs.self[leaf], 0),
  };
  return new Branch(analysis, item, () => {
    /** @type {Map<number, [number[], number[]]>} */
    const groups = new Map();
    for (let i = 0; i < leaves.length; i++) {
      if (callers[i] === rootNode) continue;
      let group = groups.get(paths.label[callers[i]]);
      if (!group) groups.set(paths.label[callers[i]], (group = [[], []]));
      group[0].push(leaves[i]);
      group[1].push(paths.parent[callers[i]]);
    }
    return [...groups].map(([key, group]) => bottomUp(analysis, key, ...group));
  });
}

/**
 * @param {Analysis} analysis
 * @param {boolean} inverted
 * @returns {Branch}
 */
export function rootBranch(analysis, inverted) {
  const key = inverted ? 'bottom up' : 'top down';
  if (!analysis.known.has(key)) {
    const { self } = analysis.costs;
    const leaves = [];
    if (inverted) for (let node = 1; node < self.length; node++) if (self[node] > 0) leaves.push(node);
    analysis.known.set(key, inverted ? bottomUp(analysis, Label.root, leaves, leaves) : topDown(analysis, rootNode));
  }
  return analysis.known.get(key);
}
