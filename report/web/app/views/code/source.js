// The source lines of a function, file by file.

import { el } from '../../dom.js';
import { heatColumns } from './heat.js';
import { codePane, headingRow } from './pane.js';
import { lineKey } from './types.js';

/** @typedef {{ key: string, title?: string } & Partial<import('./types.js').Line>} SourceRow */

// The commonest ones of the languages that compile to ELF.
const keywords = 'break case const continue default do else fn for func goto if let match return static struct while';
// Comments and strings are known only within one line.
const tokens = new RegExp(
  [
    /(\/\/.*|\/\*.*?(?:\*\/|$)|^\s*\*(?:\s.*|\/.*|$))/.source,
    /("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)')/.source,
    `\\b(${keywords.replaceAll(' ', '|')})\\b`,
  ].join('|'),
);
const tokenClasses = ['', 'comment', 'string', 'keyword'];

/** @param {string} text */
function coloured(text) {
  return text.split(tokens).map((part, i) => (part && i % 4 !== 0 ? el('span', tokenClasses[i % 4], part) : part));
}

/**
 * @param {import('./types.js').Listing} listing
 * @param {import('./types.js').Heat | undefined} heat
 * @param {(key: string) => void} chooseLine
 */
export function sourcePane({ sources, beside }, heat, chooseLine) {
  /** @type {SourceRow[]} */
  const items = sources.flatMap(({ path, found, lines }) => [
    { key: '', title: found === null ? `${path} (text not read)` : path },
    ...lines.flatMap((line, i) => [
      ...(i > 0 && lines[i - 1].line + 1 < line.line ? [{ key: '', text: '⋯' }] : []),
      { key: lineKey(path, line.line), ...line },
    ]),
  ]);
  const columns = heatColumns(items, heat, beside);
  /** @type {Set<string>} */
  let related = new Set();
  const rows = codePane({
    label: 'Source',
    widths: [...columns.widths, '56px', 'minmax(max-content, 1fr)'],
    titles: [...columns.titles, el('div', 'number', 'Line'), el('div', {}, 'Source')],
    count: items.length,
    row: (index) => {
      const item = items[index];
      if (item.title) return headingRow(item.title);
      return el(
        'div',
        { class: related.has(item.key) ? 'row related' : 'row', role: 'row' },
        columns.cells(item),
        el('div', item.has_code ? 'number' : 'number faint', String(item.line ?? '')),
        el('div', 'text', coloured(item.text ?? '')),
      );
    },
    select: (index) => {
      related = new Set();
      rows.select(index);
      rows.draw();
      chooseLine(items[index].key);
    },
  });
  return {
    element: rows.element,
    /** @param {string[]} keys the lines of an instruction, innermost first */
    show(keys) {
      related = new Set(keys);
      rows.selected = keys.map((key) => items.findIndex((item) => item.key === key)).find((index) => index >= 0) ?? -1;
      rows.reveal(rows.selected, true);
      rows.draw();
    },
  };
}
