// The cost columns that source and assembly share.

import { el } from '../../dom.js';

/**
 * @param {import('./types.js').Costed[]} rows
 * @param {import('./types.js').Heat | undefined} heat
 */
export function heatColumns(rows, heat) {
  /** @type {('self' | 'called')[]} */
  const parts = !heat ? [] : rows.some((row) => row.called) ? ['self', 'called'] : ['self'];
  /** @type {(row: import('./types.js').Costed, part: 'self' | 'called') => number} */
  const weightOf = (row, part) => row[part] ?? 0;
  const peaks = parts.map((part) => rows.reduce((peak, row) => Math.max(peak, weightOf(row, part)), 0));
  const hottest = peaks.findIndex((peak) => peak > 0);
  return {
    widths: peaks.map((peak) => `${Math.max(7, heat?.(peak).length ?? 0) * 7.5 + 16}px`),
    titles: parts.map((part) => el('div', 'number', part === 'self' ? 'Self' : 'Called')),
    /** The index of the row with the most cost, or -1. */
    hottest: hottest < 0 ? -1 : rows.findIndex((row) => weightOf(row, parts[hottest]) === peaks[hottest]),
    cells: (/** @type {import('./types.js').Costed} */ row) =>
      parts.map((part, i) => {
        const weight = weightOf(row, part);
        const cell = el('div', `number heat ${part}`, weight > 0 && heat?.(weight));
        cell.style.setProperty('--heat', String(weight > 0 ? 0.06 + (0.6 * weight) / peaks[i] : 0));
        return cell;
      }),
  };
}
