// The selected samples, summed over the filtered call paths. Each sum is made when it is first asked for.

import { filteredPaths, minimumPercent } from './filters.js';
import { noNode, rootNode } from './paths.js';
import { Label, callsEvent } from './profile.js';
import { Selection } from './selection.js';

/** @typedef {import('./profile.js').Profile} Profile */

/**
 * One measure, such as an event's weight or its number of samples, for each node of the paths.
 * @typedef {{ self: Float64Array, total: Float64Array, whole: number }} Costs
 */

/**
 * Something that a view shows, whose figures can be had in any measure.
 * @typedef {{ label: number, self: (costs: Costs) => number, total: (costs: Costs) => number }} Item
 */

/**
 * @template Key, Value
 * @param {Map<Key, Value>} known
 * @param {Key} key
 * @param {() => Value} compute
 */
export function once(known, key, compute) {
  if (!known.has(key)) known.set(key, compute());
  return /** @type {Value} */ (known.get(key));
}

export class Analysis {
  /**
   * @param {Profile} profile
   * @param {import('../state.js').State} state
   */
  constructor(profile, state) {
    this.profile = profile;
    this.selection = new Selection(profile, state);
    this.event = profile.events[this.selection.event];
    this.paths = filteredPaths(profile, state.filters);
    /** @type {Map<string, any>} */
    this.known = new Map();
    this.costs = this.measure(this.selection.event, 1);
    /** Anything lighter is left out, or joined into "[other]". */
    this.minimum = (minimumPercent(state.filters) * this.costs.whole) / 100;
  }

  get samples() {
    return this.measure(this.selection.event, 0);
  }

  get squares() {
    return this.measure(this.selection.event, 2);
  }

  get calls() {
    return this.measure(callsEvent, 1);
  }

  /**
   * @param {number} event
   * @param {0 | 1 | 2} power as for Selection.sumByPlace
   * @returns {Costs}
   */
  measure(event, power) {
    return once(this.known, `${event}^${power}`, () => {
      const { parent, label, ofPlace, isMerged, size } = this.paths;
      const sums = this.selection.sumByPlace(event, power);
      const self = new Float64Array(size);
      for (let place = 0; place < sums.length; place++) {
        const node = ofPlace[place];
        if (sums[place] === 0 || node === noNode) continue;
        if (event === callsEvent && (isMerged[place] || label[node] === Label.noFrames)) continue;
        self[node] += sums[place];
      }
      const total = self.slice();
      for (let node = size - 1; node > 0; node--) total[parent[node]] += total[node];
      return { self, total, whole: total[rootNode] };
    });
  }

  /**
   * The half-width of the 95% confidence interval of a sampled share, in percentage points: as sampling_error() in
   * report/model/figures.cc.
   * @param {(costs: Costs) => number} part
   */
  samplingError(part) {
    const { costs, squares } = this;
    if (costs.whole === 0) return 0;
    const weight = squares.whole / costs.whole;
    const total = costs.whole + 4 * weight;
    const share = (part(costs) + 2 * weight) / total;
    const inside = part(squares) + 2 * weight ** 2;
    const outside = Math.max(0, squares.whole - part(squares)) + 2 * weight ** 2;
    return (196 * Math.sqrt((1 - share) ** 2 * inside + share ** 2 * outside)) / total;
  }

  /** @returns {Map<number, number>} the weight that each thread has in the selection, after the filters */
  get threadWeights() {
    return once(this.known, 'threads', () => {
      const { weight, place } = this.profile.samples;
      const { ofPlace } = this.paths;
      const sums = new Map();
      for (const { thread, begin, end } of this.selection.series(this.selection.event)) {
        let sum = sums.get(thread) ?? 0;
        for (let i = begin; i < end; i++) if (ofPlace[place[i]] !== noNode) sum += weight[i];
        if (sum > 0) sums.set(thread, sum);
      }
      return sums;
    });
  }
}

/** @type {{ key: string, analysis: Analysis } | undefined} */
let latest;

/**
 * The last analysis again, if nothing that it depends on has changed.
 * @param {Profile} profile
 * @param {import('../state.js').State} state
 */
export function analyse(profile, state) {
  const key = JSON.stringify([state.event, state.process, state.thread, state.range, state.filters]);
  if (latest?.key !== key || latest.analysis.profile !== profile)
    latest = { key, analysis: new Analysis(profile, state) };
  return latest.analysis;
}
