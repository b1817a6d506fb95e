// The selected events in any order, a page at a time. There may be millions, so only those up to the page are sorted.

import { noNode } from './paths.js';
import { locationsAtLine, matcher, searchPaths } from './search.js';

/**
 * @typedef {import('./profile.js').Series} Series
 * @typedef {{ index: number, series: Series }} Row `index` is the event's place in the columns of samples
 */

export const pageSize = 10_000;

/**
 * Marks the stacks that the filters keep, and that have the name or the line which the search asks for.
 * @param {import('./analysis.js').Analysis} analysis
 * @param {string} search
 */
export function wantedStacks(analysis, search) {
  const { stacks, frames } = analysis.profile;
  const hasName = search ? searchPaths(analysis, search, matcher(search)).isBelowMatch : undefined;
  const atLine = locationsAtLine(analysis.profile, search);
  const hasLine = new Uint8Array(stacks.frame.length);
  for (let stack = 2; atLine && stack < hasLine.length; stack++) {
    const frame = stacks.frame[stack];
    const isAtLine = atLine.subarray(frames.locations[frame], frames.locations[frame + 1]).includes(1);
    hasLine[stack] = hasLine[stacks.parent[stack]] | Number(isAtLine);
  }
  return analysis.paths.ofPlace.map((node, stack) =>
    node === noNode ? 0 : hasName ? hasName[node] | hasLine[stack] : 1,
  );
}

/**
 * @param {Series[]} all
 * @param {import('./profile.js').Profile} profile
 * @param {Int32Array} isWanted for each stack
 * @param {{ value?: (row: Row) => number | string, isDescending: boolean }} order time breaks ties, or is all of it
 * @param {number} wantedPage from 0; one past the end gives the last
 * @returns {{ rows: Row[], count: number, page: number }} `count` is that of all the pages
 */
export function eventsInOrder(all, { samples: { time, place } }, isWanted, { value, isDescending }, wantedPage) {
  /** @typedef {Row & { value: number | string }} Ranked */
  /** @type {(a: Ranked, b: Ranked) => number} */
  const ascending = (a, b) =>
    a.value < b.value ? -1 : a.value > b.value ? 1 : time[a.index] - time[b.index] || a.index - b.index;
  /** @type {typeof ascending} */
  const compare = isDescending ? (a, b) => ascending(b, a) : ascending;
  const limit = (wantedPage + 1) * pageSize;
  /** @type {Ranked[]} */
  const rows = [];
  /** @type {Ranked | undefined} nothing after this is needed */
  let last;
  let count = 0;
  for (const series of all) {
    const { begin, end } = series;
    for (let i = begin; i < end; i++) count += isWanted[place[i]];
    for (let i = begin; i < end; i++) {
      const index = isDescending ? begin + end - 1 - i : i;
      if (!isWanted[place[index]]) continue;
      /** @type {Ranked} */
      const row = { index, series, value: 0 };
      if (value) row.value = value(row);
      if (last && compare(row, last) > 0) {
        if (value) continue;
        break; // a series is in time order
      }
      if (rows.push(row) < 2 * limit) continue;
      rows.sort(compare).length = limit;
      last = rows[limit - 1];
    }
  }
  const page = Math.max(0, Math.min(wantedPage, Math.ceil(count / pageSize) - 1));
  return { rows: rows.sort(compare).slice(page * pageSize, (page + 1) * pageSize), count, page };
}
