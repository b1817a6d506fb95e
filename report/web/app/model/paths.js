// Call paths: a tree of labels, and the node at which each of the trace's places ends.

import { Label } from './profile.js';

export const rootNode = 0;
/** Where a place ends once a filter has dropped it. */
export const noNode = -1;

/** Builds a tree that has each path once. A parent is always an earlier node. */
export class Trie {
  /** @param {number} capacity */
  constructor(capacity) {
    this.parent = new Int32Array(capacity);
    this.label = new Int32Array(capacity);
    this.parent[rootNode] = noNode;
    this.size = 1;
    // Most nodes have one child, which is found here with no hashing. The others are in `slots`.
    this.firstChild = new Int32Array(capacity);
    this.slots = new Int32Array(2 ** Math.ceil(Math.log2(capacity * 1.5)));
  }

  /**
   * @param {number} parent
   * @param {number} label
   */
  child(parent, label) {
    const first = this.firstChild[parent];
    if (first === 0) return (this.firstChild[parent] = this.append(parent, label));
    if (this.label[first] === label) return first;
    const hash = Math.imul(Math.imul(parent, 0x9e3779b1) ^ label, 0x85ebca6b);
    const mask = this.slots.length - 1;
    for (let slot = (hash ^ (hash >>> 15)) & mask; ; slot = (slot + 1) & mask) {
      const node = this.slots[slot];
      if (node === 0) return (this.slots[slot] = this.append(parent, label));
      if (this.parent[node] === parent && this.label[node] === label) return node;
    }
  }

  /**
   * @param {number} parent
   * @param {number} label
   */
  append(parent, label) {
    this.parent[this.size] = parent;
    this.label[this.size] = label;
    return this.size++;
  }
}

export class Paths {
  /**
   * @param {Int32Array} parent
   * @param {Int32Array} label
   * @param {Int32Array} ofPlace
   * @param {Uint8Array} [isMerged] for each place, whether its last frame was taken out: its calls then do not count
   */
  constructor(parent, label, ofPlace, isMerged = new Uint8Array(ofPlace.length)) {
    this.parent = parent;
    this.label = label;
    this.ofPlace = ofPlace;
    this.isMerged = isMerged;
    this.size = parent.length;
    this.dropsPlaces = ofPlace.includes(noNode);
    /** @type {{ order: Int32Array, position: Int32Array, extent: Int32Array } | undefined} */
    this.knownLayout = undefined;
  }

  /** The nodes in an order that has each just before its descendants; each one's position, and its subtree's size. */
  get layout() {
    if (this.knownLayout) return this.knownLayout;
    const { parent, size } = this;
    const extent = new Int32Array(size).fill(1);
    for (let node = size - 1; node > 0; node--) extent[parent[node]] += extent[node];
    const order = new Int32Array(size);
    const position = new Int32Array(size);
    const used = new Int32Array(size);
    for (let node = 1; node < size; node++) {
      const above = parent[node];
      position[node] = position[above] + 1 + used[above];
      used[above] += extent[node];
      order[position[node]] = node;
    }
    return (this.knownLayout = { order, position, extent });
  }

  /** @param {Float64Array} byPlace */
  sumByNode(byPlace) {
    const { ofPlace } = this;
    const sums = new Float64Array(this.size);
    for (let place = 0; place < ofPlace.length; place++) {
      if (ofPlace[place] !== noNode) sums[ofPlace[place]] += byPlace[place];
    }
    return sums;
  }

  /** @param {Float64Array} self for each node */
  totals(self) {
    const { parent } = this;
    const total = self.slice();
    for (let node = total.length - 1; node > 0; node--) total[parent[node]] += total[node];
    return total;
  }

  /**
   * Leaves out the calls to functions that the filters took out.
   * @param {Float64Array} calls for each place
   */
  ownCalls(calls) {
    const { isMerged, label, ofPlace } = this;
    return calls.map((count, place) => (isMerged[place] || label[ofPlace[place]] === Label.noFrames ? 0 : count));
  }

  /**
   * @param {Int32Array} places of some samples
   * @param {Float64Array} weights
   */
  keptWeight(places, weights) {
    const { ofPlace, dropsPlaces } = this;
    let sum = 0;
    for (let i = 0; i < places.length; i++) if (!dropsPlaces || ofPlace[places[i]] !== noNode) sum += weights[i];
    return sum;
  }

  /** @param {number} node */
  children(node) {
    const { order, position, extent } = this.layout;
    const found = [];
    for (let i = position[node] + 1; i < position[node] + extent[node]; i += extent[order[i]]) found.push(order[i]);
    return found;
  }

  /**
   * Marks the nodes that have no ancestor with the same key. Their totals count each stack once, however it recurses.
   * @param {Int32Array} keys for each node; a negative key is none
   * @param {number} keyCount
   */
  outermost(keys, keyCount) {
    const { order, extent } = this.layout;
    const coveredUntil = new Int32Array(keyCount);
    const marks = new Uint8Array(this.size);
    for (let i = 1; i < this.size; i++) {
      const node = order[i];
      if (keys[node] < 0 || i < coveredUntil[keys[node]]) continue;
      coveredUntil[keys[node]] = i + extent[node];
      marks[node] = 1;
    }
    return marks;
  }

  /**
   * Moves each node to its place in a new tree.
   * @param {number} newRoot
   * @param {(trie: Trie, parent: number, node: number) => number} step is given the new place of the node's parent,
   *   which may be noNode. If it answers with that very place, the node is taken out.
   * @param {boolean} [keepsCalls] no node is taken out: each stays a call to its function
   */
  rewritten(newRoot, step, keepsCalls = false) {
    const { parent, label, size } = this;
    const trie = new Trie(size + 1);
    const moved = new Int32Array(size);
    moved[rootNode] = newRoot;
    for (let node = 1; node < size; node++) {
      moved[node] = label[node] === Label.noFrames ? newRoot : step(trie, moved[parent[node]], node);
    }
    const noFrames = trie.child(rootNode, Label.noFrames);
    const ofPlace = this.ofPlace.slice();
    const isMerged = this.isMerged.slice();
    for (let place = 0; place < ofPlace.length; place++) {
      const node = ofPlace[place];
      if (node === noNode) continue;
      if (!keepsCalls && moved[node] === moved[parent[node]]) isMerged[place] = 1;
      ofPlace[place] = moved[node] === rootNode ? noFrames : moved[node];
    }
    return new Paths(trie.parent.subarray(0, trie.size), trie.label.subarray(0, trie.size), ofPlace, isMerged);
  }
}
