// The bar that says when a file has changed under the page.

import { button, el, fill, notice } from '../dom.js';
import { library } from '../library.js';

export class ChangeBar {
  /** @param {() => void} redraw draws the page from the files as they are now */
  constructor(redraw) {
    this.redraw = redraw;
    this.element = el('div', 'changes');
    /** The file that was loaded again, until the user has read so. */
    this.reloaded = '';
    this.text = '';
  }

  draw() {
    if (!library.shown.has(this.reloaded)) this.reloaded = '';
    const [name] = library.outdated;
    const text = name
      ? `${name} has ${library.find(name) ? 'changed' : 'gone'}. This page shows it as it was. `
      : this.reloaded && `${this.reloaded} has changed, and was reloaded. `;
    if (text === this.text) return;
    this.text = text;
    const dismiss = () => {
      this.reloaded = '';
      this.draw();
    };
    const action = button(name ? 'Reload' : 'Dismiss', name ? this.redraw : dismiss, { class: 'link' });
    fill(this.element, text && notice(name ? 'warning' : 'info', text, action));
  }
}
