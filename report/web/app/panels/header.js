// The two bars at the top: the files, and the views of one.

import { downloadAddress, isOffline } from '../backend.js';
import { button, el, facts, select } from '../dom.js';
import { go, openFile, openRecorder, remember } from '../state.js';

const fileTabLimit = 6;

/** @type {[string, string][]} */
const keys = [
  ['1 to 9', 'Choose a view'],
  ['/', 'Search for a name or FILE:LINE; /text/ is a regular expression. Enter or Escape leaves the box'],
  ['Arrow keys', 'Move in a table, a flame graph or a listing; open and close rows'],
  ['Enter', 'Show the code; zoom the flame graph; follow a branch'],
  ['h and *', 'Expand the hot path; expand all'],
  ['m, or a right click', 'Open the menu of a function'],
  ['i', 'Invert the tree or the flame graph'],
  ['u', 'Undo the last filter'],
  ['Escape', 'Clear the search, then the zoom, then the time range'],
  ['[ and ]', 'Back and forward'],
  ['r', 'Go to the recording page; there, start or stop (as does Ctrl+Enter)'],
];

export function showHelp() {
  const dialog = el('dialog', { 'aria-label': 'Keys' }, el('h2', {}, 'Keys'), facts(keys));
  dialog.append(button('Close', () => dialog.close()));
  dialog.addEventListener('close', () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} theme "light", "dark", or anything else for the system's */
export function applyTheme(theme) {
  const isDark = theme === 'dark' || (theme !== 'light' && matchMedia('(prefers-color-scheme: dark)').matches);
  document.documentElement.dataset.theme = isDark ? 'dark' : 'light';
}

/**
 * @param {import('../backend.js').Catalog} catalog
 * @param {string} current the name of the open file, if there is one
 */
export function fileBar({ files, can_record: canRecord, version }, current) {
  const other = document.documentElement.dataset.theme === 'dark' ? 'light' : 'dark';
  const tabs = files.length <= fileTabLimit ? files : files.filter(({ name }) => name === current);
  /** @type {[string, string][]} */
  const choices = [['', `${files.length} files`]];
  for (const { name } of files) choices.push([name, name]);
  return el(
    'header',
    'file-bar',
    el('span', { class: 'brand', title: `Tally ${version}` }, 'Tally'),
    el(
      'nav',
      { 'aria-label': 'Files' },
      canRecord && button([el('span', 'dot'), 'Record'], openRecorder, { 'aria-current': current === '' }),
      tabs.map(({ name }) => button(name, () => openFile(name), { 'aria-current': name === current, title: name })),
      files.length > fileTabLimit && select('File', choices, '', openFile),
    ),
    !isOffline &&
      files.some(({ name, kind }) => name === current && kind === 'trace') &&
      el('a', { class: 'quiet', href: downloadAddress(current), download: current }, 'Download'),
    button(other === 'dark' ? 'Dark' : 'Light', () => go({ theme: other }), {
      class: 'quiet',
      title: 'Change the theme',
    }),
    button('Keys', showHelp, { class: 'quiet' }),
  );
}

/**
 * The search box is made once, so that it keeps the keyboard while what is typed redraws the page.
 * @param {() => void} redraw
 */
export function searchBox(redraw) {
  const input = el('input', { type: 'search', placeholder: 'Search  /', 'aria-label': 'Search', spellcheck: 'false' });
  input.addEventListener('input', () => {
    remember({ search: input.value, page: '' });
    redraw();
  });
  input.addEventListener('keydown', (event) => {
    if (!['Enter', 'ArrowDown', 'Escape'].includes(event.key)) return;
    event.preventDefault();
    input.blur();
    if (event.key === 'Escape') go({ search: '' });
    else /** @type {HTMLElement | null} */ (document.querySelector('[data-main]'))?.focus();
  });
  return input;
}

/**
 * @param {{ key: string, title: string }[]} views
 * @param {string} current
 */
export function viewTabs(views, current) {
  return [
    button('←', () => history.back(), { class: 'step', 'aria-label': 'Back', title: 'Back' }),
    button('→', () => history.forward(), { class: 'step', 'aria-label': 'Forward', title: 'Forward' }),
    ...views.map(({ key, title }) =>
      button(title, () => go({ view: key, sort: '' }), { 'aria-current': key === current }),
    ),
  ];
}
