// Which samples the selectors and the timeline have chosen.

import { Failure } from '../backend.js';
import { parseRange } from '../state.js';
import { once } from './cache.js';

/** @typedef {import('./profile.js').Profile} Profile */

/**
 * The first index from `begin` to `end` whose time is at least `limit`.
 * @param {Float64Array} times
 * @param {number} begin
 * @param {number} end
 * @param {number} limit
 */
export function firstAtOrAfter(times, begin, end, limit) {
  while (begin < end) {
    const middle = (begin + end) >>> 1;
    if (times[middle] < limit) begin = middle + 1;
    else end = middle;
  }
  return begin;
}

/**
 * @param {Uint32Array} counts
 * @param {Int32Array} places
 */
function countSamples(counts, places) {
  for (let i = 0; i < places.length; i++) counts[places[i]]++;
}

/**
 * @param {Float64Array} sums
 * @param {Int32Array} places
 * @param {Float64Array} weights
 * @param {boolean} squared
 */
function addWeights(sums, places, weights, squared) {
  for (let i = 0; i < places.length; i++) sums[places[i]] += squared ? weights[i] * weights[i] : weights[i];
}

export class Selection {
  /**
   * @param {Profile} profile
   * @param {import('../state.js').State} state
   */
  constructor(profile, { event, process, thread, range }) {
    this.profile = profile;
    this.event = event ? profile.events.findIndex(({ name }) => name === event) : 0;
    if (!profile.events[this.event]) throw new Failure(`the trace has no event '${event}'`, 'choose another');
    this.range = profile.isExact ? undefined : parseRange(range);
    if (range && !parseRange(range)) throw new Failure(`'${range}' is no range of time`, 'press Escape to clear it');
    if (thread && !profile.threads.some((_, index) => String(index) === thread)) {
      throw new Failure(`the trace has no thread '${thread}'`, 'choose another');
    }
    if (process && !profile.threads.some(({ pid }) => String(pid) === process)) {
      throw new Failure(`the trace has no process '${process}'`, 'choose another');
    }
    this.hasThread = profile.threads.map(
      ({ pid }, index) => (!process || String(pid) === process) && (!thread || String(index) === thread),
    );
    this.isWhole = !this.range && !process && !thread;
    /** @type {Map<string, any>} */
    this.sums = new Map();
  }

  /**
   * The selected part of each series of an event.
   * @param {number} event
   */
  series(event) {
    const { time } = this.profile.samples;
    const [from, to] = this.range ?? [0, Infinity];
    return this.profile.series
      .filter((series) => series.event === event && this.hasThread[series.thread])
      .map((series) => ({
        ...series,
        begin: firstAtOrAfter(time, series.begin, series.end, from),
        end: firstAtOrAfter(time, series.begin, series.end, to),
      }));
  }

  /**
   * The weight of every sample of an event, if they have only one. Most do, and then counting them gives every sum.
   * @param {number} event
   */
  evenWeight(event) {
    const weights = new Set(this.profile.series.filter((each) => each.event === event).map((each) => each.evenWeight));
    return weights.size === 1 ? [...weights][0] : undefined;
  }

  /**
   * @param {number} event
   * @returns {Uint32Array}
   */
  countByPlace(event) {
    const { place } = this.profile.samples;
    return once(this.sums, `${event}`, () => {
      const counts = new Uint32Array(this.profile.paths.ofPlace.length);
      for (const { begin, end } of this.series(event)) countSamples(counts, place.subarray(begin, end));
      return counts;
    });
  }

  /**
   * For each place, the sum of a power of the selected weights: 0 counts the samples, and 2 gives their squares.
   * @param {number} event
   * @param {0 | 1 | 2} power
   * @returns {Float64Array}
   */
  sumByPlace(event, power) {
    const { weight, place } = this.profile.samples;
    return once(this.sums, `${event}^${power}`, () => {
      const sums = new Float64Array(this.profile.paths.ofPlace.length);
      const even = power === 0 ? 1 : this.evenWeight(event);
      if (even !== undefined) {
        const [counts, factor] = [this.countByPlace(event), even ** power];
        for (let i = 0; i < sums.length; i++) sums[i] = counts[i] * factor;
        return sums;
      }
      for (const { begin, end } of this.series(event))
        addWeights(sums, place.subarray(begin, end), weight.subarray(begin, end), power === 2);
      return sums;
    });
  }
}
