// A scrolling list of rows of one height, of which only those in view exist as elements.

import { el, fill, whenSized } from '../dom.js';

export const rowHeight = 22;
const spareRows = 3;

export class Rows {
  /**
   * @param {HTMLElement} header stays in view above the rows
   * @param {(first: number, end: number) => HTMLElement[]} build
   */
  constructor(header, build) {
    this.build = build;
    this.count = 0;
    this.selected = -1;
    this.header = header;
    this.window = el('div', 'rows-window');
    this.body = el('div', 'rows-body', this.window);
    this.element = el('div', { class: 'rows', tabindex: 0 }, header, this.body);
    this.first = 0;
    this.drawnAt = 0;
    this.isPlaced = false;
    this.element.addEventListener('scroll', () => this.element.scrollTop !== this.drawnAt && this.draw());
    whenSized(this.element, () => {
      if (!this.isPlaced) this.scrollTo(this.selected, true);
      this.isPlaced = true;
      this.draw();
    });
  }

  get pageSize() {
    return Math.max(1, Math.floor((this.element.clientHeight - this.header.offsetHeight) / rowHeight));
  }

  /** @param {number} count */
  resize(count) {
    this.count = count;
    this.body.style.height = `${count * rowHeight}px`;
    this.draw();
  }

  draw() {
    if (!this.element.isConnected) return;
    this.drawnAt = this.element.scrollTop;
    const top = Math.floor(this.drawnAt / rowHeight);
    this.first = Math.min(this.count, Math.max(0, top - spareRows));
    const rows = this.build(this.first, Math.min(this.count, top + this.pageSize + spareRows));
    this.window.style.top = `${this.first * rowHeight}px`;
    fill(this.window, rows);
    this.markSelected();
  }

  markSelected() {
    [...this.window.children].forEach((row, i) => {
      row.setAttribute('aria-selected', String(this.first + i === this.selected));
    });
  }

  /**
   * Leaves the rows' elements in place, so that a second click on one makes a double click.
   * @param {number} index
   */
  select(index) {
    this.selected = index;
    this.reveal(index, false);
    this.markSelected();
  }

  /**
   * @param {number} index
   * @param {boolean} centre
   */
  reveal(index, centre) {
    if (this.scrollTo(index, centre)) this.draw();
  }

  /**
   * @param {number} index
   * @param {boolean} centre
   * @returns {boolean} whether it was out of view
   */
  scrollTo(index, centre) {
    const top = this.element.scrollTop / rowHeight;
    if (index < 0 || (index >= top && index + 1 <= top + this.pageSize)) return false;
    const nearest = index < top ? index : index + 1 - this.pageSize;
    this.element.scrollTop = (centre ? index - this.pageSize / 2 : nearest) * rowHeight;
    return true;
  }

  /**
   * The row that an event happened on, or -1.
   * @param {Event} event
   */
  indexOf(event) {
    const row = [...this.window.children].findIndex((each) => event.composedPath().includes(each));
    return row < 0 ? -1 : this.first + row;
  }

  /**
   * The row to which a key moves the selection, or -1.
   * @param {string} key
   */
  destination(key) {
    const step = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: this.pageSize,
      PageUp: -this.pageSize,
      End: Infinity,
      Home: -Infinity,
    }[key];
    return step === undefined ? -1 : Math.min(this.count - 1, Math.max(0, this.selected + step));
  }
}
