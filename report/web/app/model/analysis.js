// The selected samples, summed over the filtered call paths. Each sum is made when it is first asked for.

import { once } from './cache.js';
import { filteredPaths, minimumPercent } from './filters.js';
import { noNode, rootNode } from './paths.js';
import { callsEvent } from './profile.js';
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

const recentLimit = 4;

export class Analysis {
  /**
   * @param {Profile} profile
   * @param {import('../state.js').State} state
   * @param {Selection} selection
   */
  constructor(profile, state, selection) {
    this.profile = profile;
    this.selection = selection;
    this.event = profile.events[this.selection.event];
    this.paths = filteredPaths(profile, state.filters);
    /** @type {Map<string, any>} */
    this.known = new Map();
    this.costs = this.measure(this.selection.event, 1);
    this.evenWeight = selection.evenWeight(selection.event);
    /** Anything lighter is left out, or joined into "[other]". */
    this.minimum = (minimumPercent(state.filters) * this.costs.whole) / 100;
  }

  /**
   * The number of samples in a part, or the sum of their squared weights.
   * @param {(costs: Costs) => number} part
   * @param {0 | 2} power
   */
  sumOf(part, power) {
    if (!this.evenWeight) return part(this.measure(this.selection.event, power));
    return (part(this.costs) / this.evenWeight) * this.evenWeight ** power;
  }

  get sampleCount() {
    const counts = this.selection.countByPlace(this.selection.event);
    const { ofPlace } = this.paths;
    let sum = 0;
    for (let place = 0; place < counts.length; place++) if (ofPlace[place] !== noNode) sum += counts[place];
    return sum;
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
      const { paths } = this;
      const sums = this.selection.sumByPlace(event, power);
      const self = paths.sumByNode(event === callsEvent ? paths.ownCalls(sums) : sums);
      const total = paths.totals(self);
      return { self, total, whole: total[rootNode] };
    });
  }

  /**
   * The half-width of the 95% confidence interval of a sampled share, in percentage points: as sampling_error() in
   * report/model/figures.cc.
   * @param {(costs: Costs) => number} part
   */
  samplingError(part) {
    const { costs } = this;
    if (costs.whole === 0) return 0;
    const [squares, allSquares] = [this.sumOf(part, 2), this.sumOf(({ whole }) => whole, 2)];
    const weight = allSquares / costs.whole;
    const total = costs.whole + 4 * weight;
    const share = (part(costs) + 2 * weight) / total;
    const inside = squares + 2 * weight ** 2;
    const outside = Math.max(0, allSquares - squares) + 2 * weight ** 2;
    return (196 * Math.sqrt((1 - share) ** 2 * inside + share ** 2 * outside)) / total;
  }

  /** @returns {Map<number, number>} the weight that each thread has in the selection, after the filters */
  get threadWeights() {
    return once(this.known, 'threads', () => {
      const { weight, place } = this.profile.samples;
      const sums = new Map();
      for (const { thread, begin, end } of this.selection.series(this.selection.event)) {
        const sum = this.paths.keptWeight(place.subarray(begin, end), weight.subarray(begin, end));
        if (sum > 0) sums.set(thread, (sums.get(thread) ?? 0) + sum);
      }
      return sums;
    });
  }
}

/**
 * Of the profile last shown. A change of filters keeps the selection's sums, and a step back needs none at all.
 * @type {{ profile: Profile, selections: Map<string, Selection>, analyses: Map<string, Analysis> } | undefined}
 */
let recent;

/**
 * @param {Profile} profile
 * @param {import('../state.js').State} state
 */
export function analyse(profile, state) {
  if (recent?.profile !== profile) recent = { profile, selections: new Map(), analyses: new Map() };
  const key = JSON.stringify([state.event, state.process, state.thread, state.range]);
  const selection = once(recent.selections, key, () => new Selection(profile, state), recentLimit);
  const create = () => new Analysis(profile, state, selection);
  return once(recent.analyses, key + JSON.stringify(state.filters), create, recentLimit);
}
