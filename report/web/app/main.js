// Tally's viewer. Each change of the state (state.js) redraws the page from it, by way of these folders:
//
//   model/     selects, filters and sums a profile, and knows nothing of the page
//   widgets/   tables, menus and tooltips, which know nothing of profiles
//   panels/    the bars and the timeline around a view
//   views/     one file or folder for each tab

import { Failure, failureNotice, isOffline } from './backend.js';
import { traceContext } from './context.js';
import { el, fill, placeholder } from './dom.js';
import { library } from './library.js';
import { ChangeBar } from './panels/changes.js';
import { applyTheme, fileBar, searchBox, showHelp, viewTabs } from './panels/header.js';
import { statusBar } from './panels/status.js';
import { timeline } from './panels/timeline.js';
import { toolbar } from './panels/toolbar.js';
import { adoptVersion, currentState, go, onStateChange, openRecorder, remember } from './state.js';
import { viewsOf } from './views/all.js';
import { RecordPage } from './views/record/page.js';
import { hideTooltip } from './widgets/tooltip.js';

// In milliseconds. The folder of `tally serve` gains traces while nobody touches the page.
const folderInterval = 2000;
const keysOfTheView = /^(Arrow.*|Page.*|Home|End|[hm*])$/;

const changeBar = new ChangeBar(() => redraw());
const search = searchBox(() => redraw());
const parts = {
  files: el('div'),
  tabs: el('nav', { 'aria-label': 'Views' }),
  toolbar: el('div', 'toolbar'),
  timeline: el('div', 'timeline'),
  view: el('main'),
  status: el('footer', 'status'),
};
const viewBar = el('div', 'view-bar', parts.tabs, search);
document.body.prepend(parts.files, changeBar.element, viewBar, parts.toolbar, parts.timeline, parts.view, parts.status);

/** @type {RecordPage | undefined} */
let recordPage;
/** @type {import('./views/all.js').View[]} */
let views = [];
/** Counts the redraws, so that one which had to wait can see that it is out of date. */
let generation = 0;

function clearPanels() {
  for (const part of [parts.toolbar, parts.timeline, parts.status]) part.replaceChildren();
}

/** @param {import('./state.js').State} state */
function showsRecorder({ view, file }) {
  return library.catalog.can_record && (view === 'record' || !file);
}

function drawFileBar() {
  const state = currentState();
  fill(parts.files, fileBar(library.catalog, showsRecorder(state) ? '' : state.file));
}

/** Looks for files that have come, gone or changed. What is on the page stays usable if the server has ended. */
async function checkFiles() {
  if (isOffline) return;
  if (await library.refresh().catch(() => false)) drawFileBar();
  changeBar.draw();
}

/**
 * Draws the panels, and gives what belongs between them.
 * @param {() => boolean} isCurrent
 * @returns {Promise<HTMLElement | undefined>}
 */
async function build(isCurrent) {
  let state = currentState();
  const isRecording = showsRecorder(state);
  if (!isRecording && !library.find(state.file)) await checkFiles();
  if (!isCurrent()) return undefined;
  const file = library.find(state.file);
  library.shown.clear();
  drawFileBar();
  document.title = `${isRecording ? 'Record' : state.file} – Tally`;
  viewBar.hidden = isRecording || !file;
  if (isRecording || !file) {
    views = [];
    clearPanels();
    if (isRecording) return (recordPage ??= new RecordPage(checkFiles)).shown();
    throw new Failure(`there is no file '${state.file}' here`, 'choose one above');
  }

  let profile, failure;
  try {
    profile = file.kind === 'trace' ? await library.load(file) : undefined;
  } catch (error) {
    failure = error;
  }
  if (!isCurrent()) return undefined;
  const version = profile?.version ?? file.version;
  library.shown.set(file.name, version);
  if (adoptVersion(version)) changeBar.reloaded = file.name;
  state = currentState();
  const fileContext = { state, catalog: library.catalog, file, profile };
  views = viewsOf(fileContext);
  const view = views.find(({ key }) => key === state.view) ?? views[0];
  fill(parts.tabs, viewTabs(views, view.key));
  search.hidden = !view.searches;
  if (search.value !== state.search) search.value = state.search;
  clearPanels();
  // A diff has selectors with which to get away from a trace that cannot be read.
  if (failure && view.key !== 'diff') throw failure;
  if (!profile || !view.ofTrace) return view.ofFile?.(fileContext);

  let context;
  try {
    context = traceContext(fileContext, profile);
  } finally {
    fill(parts.toolbar, toolbar(profile, state, context));
  }
  fill(parts.timeline, timeline(context));
  fill(parts.status, statusBar(context));
  return view.ofTrace(context);
}

async function redraw() {
  const { catalog } = library;
  if (!currentState().file && !catalog.can_record) remember({ file: catalog.files[0].name });
  const mine = ++generation;
  const isCurrent = () => mine === generation;
  const focused = document.activeElement;
  applyTheme(currentState().theme);
  hideTooltip();
  parts.view.ariaBusy = 'true';
  const slow = setTimeout(() => isCurrent() && fill(parts.view, placeholder('Loading…')), 200);
  const content = await build(isCurrent).catch(failureNotice);
  clearTimeout(slow);
  if (!isCurrent()) return;
  if (parts.view.firstChild !== content) fill(parts.view, content);
  changeBar.draw();
  checkFiles();
  if (document.activeElement !== search) {
    const target = (focused?.id && document.getElementById(focused.id)) || parts.view.querySelector('[data-main]');
    if (target instanceof HTMLElement) target.focus({ preventScroll: true });
  }
  // Canvases and tables draw themselves once they have a size, which is before the next frame is shown.
  requestAnimationFrame(() => setTimeout(() => isCurrent() && (parts.view.ariaBusy = 'false')));
}

/**
 * A key that moves in the view works after a click on a button, too. A list keeps its own arrow keys.
 * @param {KeyboardEvent} event
 */
function passToView(event) {
  const target = /** @type {Element} */ (event.target);
  const main = parts.view.querySelector('[data-main]');
  if (!(main instanceof HTMLElement) || !keysOfTheView.test(event.key) || target.matches('.rows, .flame')) return false;
  if (target.matches('select') && event.key.length > 1) return false;
  event.preventDefault();
  main.focus({ preventScroll: true });
  main.dispatchEvent(new KeyboardEvent('keydown', { key: event.key }));
  return true;
}

/** @param {KeyboardEvent} event */
function handleKey(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  const isTyping = target.matches('input, textarea');
  if (isTyping && event.key === 'Escape') target.blur();
  if (event.defaultPrevented || event.altKey || document.querySelector('dialog')) return;
  if (recordPage?.element.isConnected && recordPage.handleKey(event, isTyping)) return event.preventDefault();
  if (isTyping || event.ctrlKey || event.metaKey) return;
  if (passToView(event)) return;
  const state = currentState();
  const view = views[Number(event.key) - 1];
  const action = view
    ? () => go({ view: view.key, sort: '' })
    : {
        '/': () => search.select(),
        '?': showHelp,
        '[': () => history.back(),
        ']': () => history.forward(),
        i: () => go({ invert: state.invert ? '' : '1', zoom: '' }),
        r: () => library.catalog.can_record && openRecorder(),
        u: () => go({ filters: state.filters.slice(0, -1), zoom: '' }),
        Escape: () => go(state.search ? { search: '' } : state.zoom ? { zoom: '' } : { range: '', span: '' }),
      }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

async function start() {
  applyTheme(currentState().theme);
  await library.refresh();
  if (isOffline && !location.hash) remember({ filters: library.catalog.filters ?? [] });
  onStateChange(redraw);
  addEventListener('keydown', handleKey);
  addEventListener('focus', checkFiles);
  if (library.catalog.can_record) setInterval(() => document.hidden || checkFiles(), folderInterval);
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', redraw);
  await redraw();
}

start().catch((error) => fill(parts.view, failureNotice(error)));
