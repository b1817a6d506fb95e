// Which samples the selectors and the timeline have chosen.

import { Failure } from '../backend.js';
import { parseRange } from '../state.js';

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
   * For each place, the sum of a power of the selected weights: 0 counts the samples, and 2 gives their squares.
   * @param {number} event
   * @param {0 | 1 | 2} power
   */
  sumByPlace(event, power) {
    const { weight, place } = this.profile.samples;
    const sums = new Float64Array(this.profile.paths.ofPlace.length);
    for (const { begin, end } of this.series(event)) {
      for (let i = begin; i < end; i++)
        sums[place[i]] += power === 0 ? 1 : power === 1 ? weight[i] : weight[i] * weight[i];
    }
    return sums;
  }
}
