// The state of the page. All of it lives in the address's fragment, so that a link, a reload and the browser's back
// and forward buttons restore it. Every value is text, as a user may have typed it; the empty string is the default.

const defaults = {
  file: '',
  version: '', // that of the file, for which the numbers and addresses here hold
  view: '',
  theme: '',
  event: '',
  process: '',
  thread: '',
  range: '', // "FROM-TO", in nanoseconds since the trace began
  span: '', // the part of the timeline that is in view, in the same form
  unit: '',
  search: '',
  sort: '', // a column's key, after "-" if the largest comes first
  by: '', // what the leaf view groups by
  invert: '',
  zoom: '', // the flame graph's path of function numbers
  function: '', // the number of the selected function
  module: '',
  symbol: '', // the name or address that the code browser or the inspector shows
  at: '', // the selected instruction's address, or its line as "LINE:FILE"
  build: '', // the version of the inspected file, for which those two hold
  kinds: '', // whether the list of events has "all" or "one"
  page: '', // of that list, from 0
  layout: '',
  beside: '', // "none" if the code view shows only the selected event
  section: '',
  base: '', // the older trace of a diff
  force: '',
  /** @type {string[]} each is "KIND" or "KIND:ARGUMENT" */
  filters: [],
};

/** @typedef {typeof defaults} State */

const textKeys = /** @type {Exclude<keyof State, 'filters'>[]} */ (
  Object.keys(defaults).filter((key) => key !== 'filters')
);

/** @type {() => void} */
let redraw = () => {};

/** @returns {State} */
export function currentState() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const state = { ...defaults, filters: parameters.getAll('filter') };
  for (const key of textKeys) state[key] = parameters.get(key) ?? '';
  return state;
}

/** @param {Partial<State>} changes */
function addressWith(changes) {
  const state = { ...currentState(), ...changes };
  const parameters = new URLSearchParams(textKeys.filter((key) => state[key]).map((key) => [key, state[key]]));
  for (const filter of state.filters) parameters.append('filter', filter);
  return `#${parameters}`;
}

/**
 * Takes a step that the back button undoes.
 * @param {Partial<State>} changes
 */
export function go(changes) {
  const address = addressWith({ page: '', ...changes });
  const staysInFile = (changes.file ?? currentState().file) === currentState().file;
  if (address !== addressWith({})) history.pushState(staysInFile ? history.state : null, '', address);
  redraw();
}

/**
 * Notes a change that is already on the screen, or that is too small to be a step.
 * @param {Partial<State>} changes
 */
export function remember(changes) {
  history.replaceState(history.state, '', addressWith(changes));
}

/**
 * Notes the selected row of a table. Its path in a tree may be too long for the address, so it is kept beside it.
 * @param {string} table
 * @param {(number | string)[]} [path] the keys of the row's ancestors and of the row; none if no row is selected
 */
export function rememberRow(table, path) {
  history.replaceState({ ...history.state, [table]: path }, '');
}

/**
 * @param {string} table
 * @returns {(number | string)[]}
 */
export function rememberedRow(table) {
  return history.state?.[table] ?? [];
}

/**
 * Ties the state to a version of the open file. What was chosen by number or address in another is dropped.
 * @param {string} version
 * @returns {boolean} whether the state was that of another
 */
export function adoptVersion(version) {
  const before = currentState().version;
  if (before === version) return false;
  const numbered = {
    function: '',
    zoom: '',
    process: '',
    thread: '',
    range: '',
    span: '',
    page: '',
    ...withoutAddresses(),
  };
  if (before) history.replaceState(null, '', addressWith({ version, ...numbered }));
  else remember({ version });
  return before !== '';
}

/** The changes that keep a symbol only if it was chosen by its name. */
export function withoutAddresses() {
  const { symbol } = currentState();
  return { at: '', symbol: /(^|\+)0x[0-9a-f]+$/.test(symbol) ? '' : symbol };
}

/**
 * Each file keeps the state that it was left in.
 * @type {Map<string, State>}
 */
const stateByFile = new Map();

/**
 * @param {string} file
 * @param {Partial<State>} [changes]
 */
export function openFile(file, changes = {}) {
  const state = currentState();
  if (state.view !== 'record') stateByFile.set(state.file, state);
  go({ ...(stateByFile.get(file) ?? defaults), theme: state.theme, file, ...changes });
}

/** Leaves the open file for the page that makes recordings. */
export function openRecorder() {
  openFile('', { view: 'record' });
}

/** @param {() => void} listener */
export function onStateChange(listener) {
  redraw = listener;
  addEventListener('popstate', listener);
}

/**
 * @param {string} text "FROM-TO"
 * @returns {[number, number] | undefined}
 */
export function parseRange(text) {
  const match = /^(\d+)-(\d+)$/.exec(text);
  return match && Number(match[1]) < Number(match[2]) ? [Number(match[1]), Number(match[2])] : undefined;
}
