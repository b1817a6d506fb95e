// What the source and the assembly have in common: a list in which one row is selected, by pointer or by key.

import { el } from '../../dom.js';
import { Rows } from '../../widgets/rows.js';

/** @param {string} text names the file or the copy whose rows follow */
export function headingRow(text) {
  return el('div', { class: 'row file', role: 'row', title: text }, text);
}

/**
 * @param {object} options
 * @param {string} options.label
 * @param {string[]} options.widths
 * @param {HTMLElement[]} options.titles
 * @param {number} options.count
 * @param {(index: number) => HTMLElement} options.row
 * @param {(index: number) => void} options.select
 * @param {(index: number) => void} [options.open]
 */
export function codePane({ label, widths, titles, count, row, select, open }) {
  const rows = new Rows(el('div', { class: 'row header', role: 'row' }, titles), (first, end) =>
    Array.from({ length: end - first }, (_, i) => row(first + i)),
  );
  const { element } = rows;
  element.classList.add('code');
  element.setAttribute('role', 'grid');
  element.setAttribute('aria-label', label);
  element.style.setProperty('--columns', widths.join(' '));
  element.addEventListener('click', (event) => {
    const index = rows.indexOf(event);
    if (index < 0) return;
    select(index);
    if (/** @type {Element} */ (event.target).closest('.link')) open?.(index);
  });
  element.addEventListener('keydown', (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === 'Enter' && rows.selected >= 0) open?.(rows.selected);
    if (rows.destination(event.key) < 0) return;
    event.preventDefault();
    select(rows.destination(event.key));
  });
  rows.resize(count);
  return rows;
}
