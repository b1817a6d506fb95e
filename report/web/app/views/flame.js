// The flame graph: callers above, callees below, each as wide as its cost.

import { button, el, placeholder, prepareCanvas, themeValue, viewWithTools, whenSized } from '../dom.js';
import { inFull, inUnit } from '../figures.js';
import { formatPercent } from '../format.js';
import { choosing, colourOf, openFunctionMenu, placeOf, selectFunction } from '../functions.js';
import { rootBranch } from '../model/branches.js';
import { fittedName } from '../model/names.js';
import { searchPaths } from '../model/search.js';
import { go } from '../state.js';
import { hideTooltip, showTooltip } from '../widgets/tooltip.js';
import { directionSwitch } from './direction.js';

/**
 * @typedef {import('../context.js').Context} Context
 * @typedef {import('../model/branches.js').Branch} Branch
 * @typedef {{ branch: Branch, x: number, width: number, depth: number, parent?: Box }} Box
 */

const boxHeight = 20;
const narrowestBox = 1;
const textPadding = 5;

/**
 * The branches from the root to the one that fills the width. A filter may have cut the path short.
 * @param {Branch} root
 * @param {string} zoom
 */
function zoomedPath(root, zoom) {
  const path = [root];
  for (const label of zoom ? zoom.split('.') : []) {
    const next = path[path.length - 1].children.find((child) => String(child.label) === label);
    if (!next) break;
    path.push(next);
  }
  return path;
}

/**
 * The boxes that are wide enough to see, by row and from the left.
 * @param {Branch[]} path
 * @param {number} width
 */
function layOut(path, width) {
  /** @type {Box[][]} */
  const rows = [];
  for (const branch of path) rows.push([{ branch, x: 0, width, depth: rows.length, parent: rows.at(-1)?.[0] }]);
  const scale = width / path[path.length - 1].weight;
  for (;;) {
    /** @type {Box[]} */
    const row = [];
    for (const parent of rows[rows.length - 1]) {
      let { x } = parent;
      for (const branch of parent.branch.children) {
        const box = { branch, x, width: branch.weight * scale, depth: rows.length, parent };
        if (box.width >= narrowestBox) row.push(box);
        x += box.width;
      }
    }
    if (row.length === 0) return rows;
    rows.push(row);
  }
}

class FlameGraph {
  /**
   * @param {Context} context
   * @param {Branch[]} path
   * @param {Uint8Array} [found] the labels that the search matches
   */
  constructor(context, path, found) {
    this.context = context;
    this.path = path;
    this.found = found;
    /** @type {Box[][]} */
    this.rows = [];
    /** @type {Box | undefined} */
    this.selected = undefined;
    this.canvas = el('canvas', { role: 'img', 'aria-label': 'Flame graph' });
    this.body = el('div', {}, this.canvas);
    this.element = el('div', { class: 'flame', tabindex: 0, 'data-main': true }, this.body);
    whenSized(this.element, () => {
      const isNew = this.rows.length === 0;
      this.rows = layOut(path, this.element.clientWidth);
      this.selected = undefined;
      this.body.style.height = `${this.rows.length * boxHeight}px`;
      if (isNew) this.element.scrollTop = (path.length + 1) * boxHeight - this.element.clientHeight / 2;
      this.draw();
    });
    this.listen();
  }

  draw() {
    const { profile, analysis, unit } = this.context;
    const { scrollTop, clientWidth, clientHeight } = this.element;
    const pen = prepareCanvas(this.canvas, clientWidth, Math.min(clientHeight, this.rows.length * boxHeight));
    const [light, ink, match] = ['--flame-light', '--flame-ink', '--flame-match'].map(themeValue);
    const vividness = Number(themeValue('--flame-colour')) * (this.found ? 0.2 : 1);
    /** @type {string[]} */
    const fills = [];
    const fillOf = (/** @type {number} */ label) => {
      const { hue, saturation, shade } = colourOf(profile, label);
      if (this.found?.[label]) return match;
      return `hsl(${hue} ${saturation * vividness}% ${Number(light) + 6 * shade}%)`;
    };
    pen.font = `12px ${themeValue('--code-font')}`;
    pen.textBaseline = 'middle';
    const letterWidth = pen.measureText('m').width;
    for (const row of this.rows.slice(scrollTop / boxHeight, (scrollTop + clientHeight) / boxHeight + 1)) {
      for (const {
        branch: { label, weight },
        x,
        width,
        depth,
      } of row) {
        const y = depth * boxHeight - scrollTop;
        pen.globalAlpha = depth < this.path.length - 1 ? 0.55 : 1;
        pen.fillStyle = fills[label] ??= fillOf(label);
        pen.fillRect(x, y, width > 2 ? width - 1 : width * 0.7, boxHeight - 1);
        const room = Math.floor((width - 2 * textPadding) / letterWidth);
        if (room < 3) continue;
        const name = fittedName(profile.names[label], room);
        pen.fillStyle = ink;
        pen.fillText(name, x + textPadding, y + boxHeight / 2, width - 2 * textPadding);
        const figure = room > name.length + 8 ? inUnit(unit, analysis.event, weight, analysis.costs.whole) : '';
        if (!figure || room < name.length + figure.length + 2) continue;
        pen.globalAlpha *= 0.65;
        pen.fillText(figure, x + width - textPadding - figure.length * letterWidth, y + boxHeight / 2);
      }
    }
    if (!this.selected) return;
    const { x, width, depth } = this.selected;
    Object.assign(pen, { globalAlpha: 1, strokeStyle: ink, lineWidth: 2 });
    pen.strokeRect(x + 1, depth * boxHeight - scrollTop + 1, Math.max(1, width - 3), boxHeight - 3);
  }

  /** @param {MouseEvent} event */
  boxAt(event) {
    const { left, top } = this.body.getBoundingClientRect();
    const at = event.x - left;
    return this.rows[Math.floor((event.y - top) / boxHeight)]?.find(({ x, width }) => at >= x && at < x + width);
  }

  /** @param {Box} box */
  pointOf({ x, depth }) {
    const { left, top } = this.body.getBoundingClientRect();
    return { x: left + x, y: top + (depth + 0.5) * boxHeight };
  }

  /** @param {Box} box */
  zoomTo(box) {
    const labels = [];
    for (let each = box; each.parent; each = each.parent) labels.push(each.branch.label);
    go({ ...choosing(box.branch.label), zoom: labels.reverse().join('.') });
  }

  /**
   * @param {Box} box
   * @param {{ x: number, y: number }} point
   */
  describe({ branch }, point) {
    const { profile, state } = this.context;
    showTooltip(
      point,
      el('b', {}, profile.names[branch.label]),
      el('div', 'faint', placeOf(profile, branch.label)),
      el('div', {}, `Total: ${inFull(this.context, branch.total)}`),
      !state.invert && el('div', {}, `Self: ${inFull(this.context, branch.self)}`),
    );
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const box = this.selected ?? this.rows[this.path.length - 1][0];
    const row = this.rows[box.depth];
    const neighbours = new Map([
      ['ArrowUp', box.parent],
      ['ArrowDown', this.rows[box.depth + 1]?.find(({ parent }) => parent === box)],
      ['ArrowLeft', row[row.indexOf(box) - 1]],
      ['ArrowRight', row[row.indexOf(box) + 1]],
    ]);
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === 'Enter') this.zoomTo(box);
    if (event.key === 'm') openFunctionMenu(this.context, box.branch.label, this.pointOf(box));
    if (!neighbours.has(event.key)) return;
    event.preventDefault();
    this.selected = neighbours.get(event.key) ?? box;
    const top = this.selected.depth * boxHeight;
    this.element.scrollTop = Math.min(
      top,
      Math.max(this.element.scrollTop, top + boxHeight - this.element.clientHeight),
    );
    selectFunction(this.context, this.selected.branch.label);
    this.describe(this.selected, this.pointOf(this.selected));
    this.draw();
  }

  listen() {
    /** @type {(type: 'click' | 'mousemove' | 'contextmenu', act: (box: Box, event: MouseEvent) => void) => void} */
    const onBox = (type, act) =>
      this.canvas.addEventListener(type, (event) => {
        const box = this.boxAt(event);
        hideTooltip();
        this.canvas.style.cursor = box ? 'pointer' : '';
        if (box) act(box, event);
      });
    onBox('click', (box) => this.zoomTo(box));
    onBox('mousemove', (box, event) => this.describe(box, event));
    onBox('contextmenu', (box, event) => {
      event.preventDefault();
      openFunctionMenu(this.context, box.branch.label, event);
    });
    this.canvas.addEventListener('mouseleave', hideTooltip);
    this.element.addEventListener('blur', hideTooltip);
    this.element.addEventListener('scroll', () => this.draw());
    this.element.addEventListener('keydown', (event) => this.press(event));
  }
}

/** @param {Context} context */
export function flameView(context) {
  const { analysis, profile, state } = context;
  if (analysis.costs.whole === 0) return placeholder('Nothing is selected.');
  const path = zoomedPath(rootBranch(analysis, !!state.invert), state.zoom);
  const found = state.search ? searchPaths(analysis, state.search) : undefined;
  const hint = profile.isFlat ? 'This profile has no call paths.' : 'Click to zoom. Right-click for filters and code.';
  return viewWithTools(
    [
      directionSwitch(state),
      path.length > 1 && button('Zoom out', () => go({ zoom: '' })),
      found && el('span', 'found', `Stacks that match: ${formatPercent(found.whole, analysis.costs.whole)}`),
      el('span', 'hint', hint),
    ],
    new FlameGraph(context, path, found?.labels).element,
  );
}
