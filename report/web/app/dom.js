// Building elements. Strings only ever become text nodes, so no name from a traced program can turn into markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, string | number | boolean | undefined>} [attributes] a string is the class
 * @param {...(Child | Child[])} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === 'string' ? { class: attributes } : attributes)) {
    if (value === undefined || value === '') continue;
    if (name.startsWith('aria-') || typeof value !== 'boolean') element.setAttribute(name, String(value));
    else element.toggleAttribute(name, value);
  }
  return fill(element, ...children);
}

/**
 * Replaces an element's children.
 * @template {Element} E
 * @param {E} element
 * @param {...(Child | Child[])} children
 */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * @param {Child | Child[]} label
 * @param {(event: MouseEvent) => unknown} action
 * @param {Record<string, string | boolean | undefined>} [attributes]
 */
export function button(label, action, attributes = {}) {
  const element = el('button', { type: 'button', ...attributes }, label);
  element.addEventListener('click', action);
  return element;
}

/**
 * @param {string} name for screen readers; it also finds the control again after the page is redrawn
 * @param {[string, string][]} options values and labels
 * @param {string} value
 * @param {(value: string) => void} choose
 */
export function select(name, options, value, choose) {
  const element = el(
    'select',
    { 'aria-label': name, id: `choose-${name}`, title: name },
    options.map(([key, label]) => Object.assign(el('option', {}, label), { value: key, selected: key === value })),
  );
  // A value that is not on offer shows as none, so that any choice changes it.
  if (value && element.value !== value) element.selectedIndex = -1;
  // A choice hands the keyboard back to the view, unless the arrow keys are stepping through the options.
  let isStepping = false;
  element.addEventListener('keydown', ({ key }) => (isStepping = /^(Arrow|Page|Home|End)/.test(key)));
  for (const type of ['keyup', 'pointerdown']) element.addEventListener(type, () => (isStepping = false));
  element.addEventListener('change', () => {
    if (!isStepping) element.blur();
    choose(element.value);
  });
  return element;
}

/**
 * A row of buttons, of which one is pressed.
 * @param {string} name
 * @param {[string, string][]} options
 * @param {string} value
 * @param {(value: string) => void} choose
 */
export function segments(name, options, value, choose) {
  return el(
    'div',
    { class: 'segments', role: 'group', 'aria-label': name },
    options.map(([key, label]) => button(label, () => choose(key), { 'aria-pressed': key === value })),
  );
}

/**
 * @param {'info' | 'warning' | 'error'} level
 * @param {...Child} content
 */
export function notice(level, ...content) {
  return el('div', { class: `notice ${level}`, role: level === 'error' ? 'alert' : 'note' }, content);
}

/**
 * Several are folded into one line, so that they leave room for what they are about.
 * @param {string[]} texts
 */
export function foldedNotes(texts) {
  if (texts.length < 2) return texts.map((text) => notice('info', text));
  const summary = el('summary', {}, el('b', {}, `${texts.length} notes: `), texts[0]);
  return [
    notice(
      'info',
      el(
        'details',
        'notes',
        summary,
        texts.slice(1).map((text) => el('p', {}, text)),
      ),
    ),
  ];
}

/**
 * @param {Child[]} tools the row of controls at the top
 * @param {...(Child | Child[])} content
 */
export function viewWithTools(tools, ...content) {
  return el('div', 'view', el('div', 'view-tools', tools), ...content);
}

/** @param {string} text what a view says when it has nothing to show */
export function placeholder(text) {
  return el('div', 'placeholder', text);
}

/** @param {string} quality */
export function qualityBadge(quality) {
  return el('span', `badge ${quality}`, quality);
}

/**
 * @param {string} title
 * @param {...(Child | Child[])} content
 */
export function card(title, ...content) {
  return el('section', { class: 'card', 'aria-label': title }, el('h2', {}, title), ...content);
}

/** @param {[string, Child][]} pairs those with no value are left out */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  return el(
    'dl',
    'facts',
    known.flatMap(([name, value]) => [el('dt', {}, name), el('dd', {}, value)]),
  );
}

/**
 * A short table, which needs no scrolling or sorting.
 * @param {string[]} titles one that starts with ">" is of a column of numbers
 * @param {Child[][]} rows
 */
export function plainTable(titles, rows) {
  const kinds = titles.map((title) => (title.startsWith('>') ? 'number' : ''));
  return el(
    'table',
    'plain',
    el(
      'tr',
      {},
      titles.map((title, i) => el('th', kinds[i], title.replace(/^>/, ''))),
    ),
    rows.map((cells) =>
      el(
        'tr',
        {},
        cells.map((cell, i) => el('td', kinds[i], cell)),
      ),
    ),
  );
}

/**
 * Clears a canvas, and fits its pixels to the screen's.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function prepareCanvas(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/** @param {string} name a custom property of the style sheets */
export function themeValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name).trim();
}

/**
 * Calls `draw` once the element is on the page, before it is first painted, and whenever its size changes.
 * @param {Element} element
 * @param {() => void} draw
 */
export function whenSized(element, draw) {
  let wasShown = false;
  const observer = new ResizeObserver(() => {
    if (element.isConnected) draw();
    else if (wasShown) observer.disconnect();
    wasShown ||= element.isConnected;
  });
  observer.observe(element);
}
