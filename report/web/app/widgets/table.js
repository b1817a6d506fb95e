// A table that sorts, and whose rows may open into further rows. It works by keyboard as a tree control does.

import { button, el, fill } from '../dom.js';
import { shortName } from '../model/names.js';
import { currentState, remember, rememberRow, rememberedRow } from '../state.js';
import { pointBelow } from './menu.js';
import { Rows } from './rows.js';

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} key
 * @property {string} title
 * @property {string} width a CSS grid track
 * @property {boolean} [numeric] it is aligned right, and sorts largest first
 * @property {boolean} [indented] it shows the depth in a tree
 * @property {(row: Row) => import('../dom.js').Child} cell
 * @property {(row: Row) => number | string} order
 */

/**
 * The rows that are open, by key, each with those that are open beneath it. It can outlast a table.
 * @typedef {Map<number | string, Opened>} Opened
 */

/**
 * @template Row
 * @typedef {object} Tree
 * @property {(row: Row) => Row[]} children
 * @property {(row: Row) => boolean} hasChildren
 * @property {(row: Row) => number} weight
 * @property {Opened} opened
 */

/**
 * @template Row
 * @typedef {object} Options
 * @property {string} label
 * @property {Column<Row>[]} columns
 * @property {Row[]} rows
 * @property {string} sort the default: a column's key, after "-" if the largest comes first
 * @property {boolean} [secondary] its order is not kept in the address, and it does not take the keyboard at first
 * @property {(sort: string) => void} [resort] for rows that come sorted, being a part of a longer list
 * @property {(row: Row) => number | string} key unique among siblings; it finds the selected row again
 * @property {Tree<Row>} [tree]
 * @property {(row: Row) => boolean} [isSelected]
 * @property {(row: Row) => void} [select]
 * @property {(row: Row) => void} [open] on Enter or a double click
 * @property {(row: Row, point: { x: number, y: number }) => void} [menu]
 */

/**
 * @template Row
 * @typedef {{ row: Row, depth: number, opened: Opened, parent?: Entry<Row> }} Entry `opened` is that of the row and its
 *   siblings
 */

const indentWidth = 12;
const indentLevels = 20;
const expansionLimit = 10_000;

/**
 * @param {Opened} opened
 * @param {number | string} key
 * @returns {Opened} the rows that are open beneath it
 */
export function openRow(opened, key) {
  const below = opened.get(key) ?? new Map();
  opened.set(key, below);
  return below;
}

/**
 * The order that the address asks for, if it is by one of the columns.
 * @param {{ key: string }[]} columns
 * @param {string} otherwise
 */
export function wantedSort(columns, otherwise) {
  const { sort } = currentState();
  return columns.some(({ key }) => key === sort.replace(/^-/, '')) ? sort : otherwise;
}

/**
 * The indentation of each depth among the rows in view, as a CSS length. Deep rows are shifted back, and the steps
 * shrink so that half of the column is left for the name.
 * @param {number[]} depths
 */
function indentation(depths) {
  const distinct = [...new Set(depths)].sort((a, b) => a - b);
  const isShallow = distinct[distinct.length - 1] <= indentLevels;
  const levels = isShallow ? indentLevels : Math.max(1, distinct.length - 1);
  return (/** @type {number} */ depth) =>
    `calc(8px + ${isShallow ? depth : distinct.indexOf(depth)} * min(${indentWidth}px, 50% / ${levels}))`;
}

/** @template Row */
export class Table {
  /** @param {Options<Row>} options */
  constructor(options) {
    this.options = options;
    this.sort = options.secondary ? options.sort : wantedSort(options.columns, options.sort);
    /** @type {Entry<Row>[]} */
    this.entries = [];
    this.header = el('div', { class: 'row header', role: 'row' });
    this.rows = new Rows(this.header, (first, end) => this.build(first, end));
    this.element = this.rows.element;
    this.element.setAttribute('role', options.tree ? 'treegrid' : 'grid');
    this.element.setAttribute('aria-label', options.label);
    this.element.toggleAttribute('data-main', !options.secondary);
    this.element.style.setProperty('--columns', options.columns.map(({ width }) => width).join(' '));
    this.listen();
    this.refresh(this.reopenRememberedRow());
    if (!this.current) this.rows.selected = this.entries.findIndex(({ row }) => options.isSelected?.(row));
  }

  /** The row that was selected when this step of the history was left, unless another has been chosen since. */
  reopenRememberedRow() {
    const { label, rows, key, tree, isSelected } = this.options;
    const path = rememberedRow(label);
    /** @type {Row | undefined} */
    let row;
    for (const step of path) {
      row = (row === undefined ? rows : tree?.children(row))?.find((each) => key(each) === step);
      if (row === undefined) return undefined;
    }
    if (row === undefined || isSelected?.(row) === false) return undefined;
    if (tree) path.slice(0, -1).reduce(openRow, tree.opened);
    return row;
  }

  /** @returns {Entry<Row> | undefined} */
  get current() {
    return this.entries[this.rows.selected];
  }

  /** @param {Row[]} rows */
  sorted(rows) {
    if (this.options.resort) return rows;
    const direction = this.sort.startsWith('-') ? -1 : 1;
    const { order } =
      this.options.columns.find(({ key }) => key === this.sort.replace(/^-/, '')) ?? this.options.columns[0];
    return rows
      .map((row) => ({ row, value: order(row) }))
      .sort((a, b) => (a.value < b.value ? -direction : a.value > b.value ? direction : 0))
      .map(({ row }) => row);
  }

  /** Lists the visible rows afresh, without recursion: a stack may be thousands of frames deep. */
  refresh(selected = this.current?.row) {
    const { label, key, tree, rows, columns } = this.options;
    /** @type {(siblings: Row[], opened: Opened, parent?: Entry<Row>) => Entry<Row>[]} */
    const lastFirst = (siblings, opened, parent) =>
      this.sorted(siblings)
        .map((row) => ({ row, depth: parent ? parent.depth + 1 : 0, opened, parent }))
        .reverse();
    const pending = lastFirst(rows, tree?.opened ?? new Map());
    this.entries = [];
    for (let entry = pending.pop(); entry; entry = pending.pop()) {
      this.entries.push(entry);
      const below = tree && entry.opened.get(key(entry.row));
      if (below) for (const child of lastFirst(tree.children(entry.row), below, entry)) pending.push(child);
    }
    this.rows.selected = selected === undefined ? -1 : this.entries.findIndex(({ row }) => row === selected);
    if (selected !== undefined && !this.current) rememberRow(label);
    fill(
      this.header,
      columns.map((column) => this.heading(column)),
    );
    this.rows.resize(this.entries.length);
  }

  /** @param {Column<Row>} column */
  heading({ key, title, numeric }) {
    const order = this.sort === key ? 'ascending' : this.sort === `-${key}` ? 'descending' : undefined;
    return button(
      title,
      () => {
        this.sort = order === 'ascending' || (!order && numeric) ? `-${key}` : key;
        if (this.options.resort) return this.options.resort(this.sort);
        if (!this.options.secondary) remember({ sort: this.sort });
        this.refresh();
        this.element.focus();
      },
      { role: 'columnheader', class: numeric ? 'number' : '', 'aria-sort': order },
    );
  }

  /**
   * @param {number} first
   * @param {number} end
   */
  build(first, end) {
    const { key, tree, columns } = this.options;
    const entries = this.entries.slice(first, end);
    const indent = indentation(entries.map(({ depth }) => depth));
    return entries.map(({ row, depth, opened }) => {
      const isOpen = tree?.hasChildren(row) ? opened.has(key(row)) : undefined;
      return el(
        'div',
        { class: 'row', role: 'row', 'aria-level': tree && depth + 1, 'aria-expanded': isOpen },
        columns.map(({ numeric, indented, cell }) => {
          const element = el(
            'div',
            { role: 'gridcell', class: numeric ? 'number' : '' },
            tree && indented && el('span', 'twisty'),
            cell(row),
          );
          if (tree && indented) element.style.paddingLeft = indent(depth);
          return element;
        }),
      );
    });
  }

  /** @param {number} index */
  select(index) {
    if (!this.entries[index]) return;
    this.rows.select(index);
    const path = [];
    for (let entry = this.current; entry; entry = entry.parent) path.push(this.options.key(entry.row));
    rememberRow(this.options.label, path.reverse());
    this.options.select?.(this.entries[index].row);
  }

  /** @param {boolean} open */
  setOpen(open) {
    const { tree } = this.options;
    const entry = this.current;
    if (!tree || !entry || !tree.hasChildren(entry.row)) return false;
    const key = this.options.key(entry.row);
    if (entry.opened.has(key) === open) return false;
    if (open) entry.opened.set(key, new Map());
    else entry.opened.delete(key);
    this.refresh();
    return true;
  }

  /** Opens the heaviest child of the selected row, and so on down, and selects the last. */
  expandHotPath() {
    const { tree, rows } = this.options;
    if (!tree || rows.length === 0) return;
    /** @type {(siblings: Row[]) => Row} */
    const heaviest = (siblings) => siblings.reduce((a, b) => (tree.weight(b) > tree.weight(a) ? b : a));
    let row = this.current?.row ?? heaviest(rows);
    for (let opened = this.current?.opened ?? tree.opened; tree.hasChildren(row); row = heaviest(tree.children(row))) {
      opened = openRow(opened, this.options.key(row));
    }
    this.refresh(row);
    this.select(this.rows.selected);
    this.element.focus();
  }

  /** Opens every row, level by level, until there are more than anyone would read. */
  expandAll() {
    const { tree, rows } = this.options;
    if (!tree) return;
    const queue = rows.map((row) => ({ row, opened: tree.opened }));
    for (const { row, opened } of queue) {
      if (queue.length > expansionLimit) break;
      if (!tree.hasChildren(row)) continue;
      const below = openRow(opened, this.options.key(row));
      for (const child of tree.children(row)) queue.push({ row: child, opened: below });
    }
    this.refresh();
  }

  /**
   * @param {string} key
   * @returns {boolean} whether the key means something here
   */
  press(key) {
    const { selected } = this.rows;
    const entry = this.current;
    if (this.rows.destination(key) >= 0) {
      this.select(this.rows.destination(key));
    } else if (key === 'h') {
      this.expandHotPath();
    } else if (key === '*') {
      this.expandAll();
    } else if (entry && key === 'ArrowRight') {
      if (!this.setOpen(true) && this.entries[selected + 1]?.depth > entry.depth) this.select(selected + 1);
    } else if (entry && key === 'ArrowLeft') {
      if (!this.setOpen(false)) this.select(this.entries.findIndex((each) => each === entry.parent));
    } else if (entry && key === 'Enter') {
      this.options.open?.(entry.row);
    } else if (entry && (key === 'm' || key === 'ContextMenu')) {
      this.options.menu?.(
        entry.row,
        pointBelow(this.element.querySelector('[aria-selected=true] .name') ?? this.element),
      );
    } else {
      return false;
    }
    return true;
  }

  listen() {
    const isTwisty = (/** @type {Event} */ event) => /** @type {Element} */ (event.target).matches('.twisty');
    this.element.addEventListener('keydown', (event) => {
      if (event.target !== this.element || event.altKey || event.ctrlKey || event.metaKey) return;
      if (this.press(event.key)) event.preventDefault();
    });
    this.element.addEventListener('click', (event) => {
      this.select(this.rows.indexOf(event));
      if (isTwisty(event) && !this.setOpen(true)) this.setOpen(false);
    });
    this.element.addEventListener('dblclick', (event) => {
      if (this.rows.indexOf(event) >= 0 && !isTwisty(event)) this.press('Enter');
    });
    this.element.addEventListener('contextmenu', (event) => {
      const entry = this.entries[this.rows.indexOf(event)];
      if (!entry || !this.options.menu) return;
      event.preventDefault();
      this.select(this.rows.indexOf(event));
      this.options.menu(entry.row, event);
    });
  }
}

/**
 * @template Row
 * @param {string} title
 * @param {string} width
 * @param {(row: Row) => string} text
 * @param {string} [style] classes; "name" alone is for a function's, which is shortened if it is long
 * @returns {Column<Row>}
 */
export function textColumn(title, width, text, style = '') {
  const cell = (/** @type {Row} */ row) =>
    el('span', { class: style, title: text(row) }, style === 'name' ? shortName(text(row)) : text(row));
  return { key: title.toLowerCase(), title, width, cell, order: text };
}

/**
 * @template Row
 * @param {string} title
 * @param {string} width
 * @param {(row: Row) => number} value
 * @param {(value: number) => import('../dom.js').Child} show
 * @returns {Column<Row>}
 */
export function numberColumn(title, width, value, show) {
  return { key: title.toLowerCase(), title, width, numeric: true, cell: (row) => show(value(row)), order: value };
}
