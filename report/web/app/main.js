// Tally's viewer. Each change of the state (state.js) redraws the page from it, by way of these folders:
//
//   model/     selects, filters and sums a profile, and knows nothing of the page
//   widgets/   tables, menus and tooltips, which know nothing of profiles
//   panels/    the bars and the timeline around a view
//   views/     one file or folder for each tab

import { Failure, failureNotice, fetchCatalog, fetchProfile, isOffline } from './backend.js';
import { traceContext } from './context.js';
import { el, fill, placeholder } from './dom.js';
import { once } from './model/cache.js';
import { decodeProfile } from './model/profile.js';
import { applyTheme, fileBar, searchBox, showHelp, viewTabs } from './panels/header.js';
import { statusBar } from './panels/status.js';
import { timeline } from './panels/timeline.js';
import { toolbar } from './panels/toolbar.js';
import { currentState, go, onStateChange, openRecorder, remember } from './state.js';
import { viewsOf } from './views/all.js';
import { RecordPage } from './views/record/page.js';
import { hideTooltip } from './widgets/tooltip.js';

const openProfileLimit = 8;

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
document.body.prepend(parts.files, viewBar, parts.toolbar, parts.timeline, parts.view, parts.status);

/** @type {import('./backend.js').Catalog} */
let catalog = { version: '', can_record: false, files: [] };
/** @type {RecordPage | undefined} */
let recordPage;
/** @type {import('./views/all.js').View[]} */
let views = [];
/** Counts the redraws, so that one which had to wait can see that it is out of date. */
let generation = 0;
/** @type {Map<string, Promise<import('./model/profile.js').Profile>>} */
const profiles = new Map();

/** @param {import('./backend.js').FileEntry} file */
function loadProfile(file) {
  const key = JSON.stringify(file);
  const profile = once(profiles, key, () => fetchProfile(file.name).then(decodeProfile), openProfileLimit);
  profile.catch(() => profiles.delete(key));
  return profile;
}

function clearPanels() {
  for (const part of [parts.toolbar, parts.timeline, parts.status]) part.replaceChildren();
}

async function refreshCatalog() {
  catalog = await fetchCatalog();
  if (recordPage?.element.isConnected) fill(parts.files, fileBar(catalog, ''));
}

/**
 * Draws the panels, and gives what belongs between them.
 * @param {import('./state.js').State} state
 * @param {() => boolean} isCurrent
 * @returns {Promise<HTMLElement | undefined>}
 */
async function build(state, isCurrent) {
  const isRecording = catalog.can_record && (state.view === 'record' || !state.file);
  const file = catalog.files.find(({ name }) => name === state.file);
  fill(parts.files, fileBar(catalog, isRecording ? '' : state.file));
  document.title = `${isRecording ? 'Record' : state.file} – Tally`;
  viewBar.hidden = isRecording || !file;
  if (isRecording || !file) {
    views = [];
    clearPanels();
    if (isRecording) return (recordPage ??= new RecordPage(refreshCatalog)).shown();
    throw new Failure(`there is no file '${state.file}' here`, 'choose one above');
  }

  const profile = file.kind === 'trace' ? await loadProfile(file) : undefined;
  if (!isCurrent()) return undefined;
  const fileContext = { state, catalog, file, profile };
  views = viewsOf(fileContext);
  const view = views.find(({ key }) => key === state.view) ?? views[0];
  fill(parts.tabs, viewTabs(views, view.key));
  search.hidden = !view.searches;
  if (search.value !== state.search) search.value = state.search;
  clearPanels();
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
  if (!currentState().file && !catalog.can_record) remember({ file: catalog.files[0].name });
  const state = currentState();
  const mine = ++generation;
  const isCurrent = () => mine === generation;
  const focused = document.activeElement;
  applyTheme(state.theme);
  hideTooltip();
  parts.view.ariaBusy = 'true';
  const slow = setTimeout(() => isCurrent() && fill(parts.view, placeholder('Loading…')), 200);
  const content = await build(state, isCurrent).catch(failureNotice);
  clearTimeout(slow);
  if (!isCurrent()) return;
  if (parts.view.firstChild !== content) fill(parts.view, content);
  if (document.activeElement !== search) {
    const target = (focused?.id && document.getElementById(focused.id)) || parts.view.querySelector('[data-main]');
    if (target instanceof HTMLElement) target.focus({ preventScroll: true });
  }
  // Canvases and tables draw themselves once they have a size, which is before the next frame is shown.
  requestAnimationFrame(() => setTimeout(() => isCurrent() && (parts.view.ariaBusy = 'false')));
}

/** @param {KeyboardEvent} event */
function handleKey(event) {
  const isTyping = /** @type {Element} */ (event.target).matches('input, textarea, select');
  if (event.defaultPrevented || event.altKey || document.querySelector('dialog')) return;
  if (recordPage?.element.isConnected && recordPage.handleKey(event, isTyping)) return event.preventDefault();
  if (isTyping || event.ctrlKey || event.metaKey) return;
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
        r: () => catalog.can_record && openRecorder(),
        u: () => go({ filters: state.filters.slice(0, -1), zoom: '' }),
        Escape: () => go(state.search ? { search: '' } : state.zoom ? { zoom: '' } : { range: '', span: '' }),
      }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

async function start() {
  applyTheme(currentState().theme);
  await refreshCatalog();
  if (isOffline && !location.hash) remember({ filters: catalog.filters ?? [] });
  onStateChange(redraw);
  addEventListener('keydown', handleKey);
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', redraw);
  await redraw();
}

start().catch((error) => fill(parts.view, failureNotice(error)));
