// The cost columns that source and assembly share.

import { el } from '../../dom.js';
import { formatWeight } from '../../figures.js';

/**
 * @typedef {import('./types.js').Costed} Costed
 * @typedef {object} Column
 * @property {string} title
 * @property {string} [about]
 * @property {'self' | 'called' | 'beside'} kind
 * @property {(row: Costed) => number} weightOf
 * @property {(weight: number) => string} format
 */

/**
 * Each has a total of its own, so a share would say less than a count.
 * @param {import('../../model/profile.js').EventInfo} event
 * @param {number} index
 * @returns {Column}
 */
function besideColumn(event, index) {
  return {
    title: event.name,
    about: `${event.name}: ${event.engine} engine, ${event.quality}`,
    kind: 'beside',
    weightOf: (row) => row.beside?.[index] ?? 0,
    format: (weight) => formatWeight(event, weight),
  };
}

/**
 * A column that would be empty is left out, but for the first.
 * @param {Costed[]} rows
 * @param {import('./types.js').Heat | undefined} heat
 * @param {import('./types.js').Listing['beside']} beside
 */
export function heatColumns(rows, heat, beside = []) {
  /** @type {Column[]} */
  const all = !heat
    ? []
    : [
        { title: 'Self', kind: 'self', weightOf: (row) => row.self ?? 0, format: heat },
        { title: 'Called', kind: 'called', weightOf: (row) => row.called ?? 0, format: heat },
        ...beside.map(besideColumn),
      ];
  const columns = all
    .map((column) => ({ ...column, peak: rows.reduce((peak, row) => Math.max(peak, column.weightOf(row)), 0) }))
    .filter(({ kind, peak }) => kind === 'self' || peak > 0);
  const hottest = columns.find(({ peak }) => peak > 0);
  return {
    widths: columns.map(({ title, format, peak }) => `${Math.max(7, title.length, format(peak).length) * 7.5 + 16}px`),
    titles: columns.map(({ title, about }) => el('div', { class: 'number', title: about }, title)),
    /** The index of the row with the most cost, or -1. */
    hottest: hottest ? rows.findIndex((row) => hottest.weightOf(row) === hottest.peak) : -1,
    cells: (/** @type {Costed} */ row) =>
      columns.map(({ kind, weightOf, format, peak }) => {
        const weight = weightOf(row);
        const cell = el('div', `number heat ${kind}`, weight > 0 && format(weight));
        cell.style.setProperty('--heat', String(weight > 0 ? 0.06 + (0.6 * weight) / peak : 0));
        return cell;
      }),
  };
}
