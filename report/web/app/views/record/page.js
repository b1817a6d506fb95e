// The page of `tally serve` that starts and stops recordings. It is made once, and keeps what was typed into it.

import { Failure, downloadAddress, failureNotice } from '../../backend.js';
import { button, card, el, fill, plainTable } from '../../dom.js';
import { formatDate, formatSize } from '../../format.js';
import { openFile } from '../../state.js';
import { recordingFailure } from './advice.js';
import { ConfigPicker } from './configs.js';
import { ask } from './service.js';
import { TargetPicker } from './targets.js';

/** @typedef {import('./service.js').Status} Status */

// In milliseconds. Another client may start a recording, so an idle server is asked too.
const busyInterval = 250;
const idleInterval = 2000;

/** @param {import('./service.js').Recording} recording */
function outcome({ target, result, error, remedy, exit_status: status, output, log }) {
  /** @type {(title: string, text: string) => import('../../dom.js').Child} */
  const transcript = (title, text) => text && el('details', {}, el('summary', {}, title), el('pre', {}, text));
  return card(
    'Last recording',
    result
      ? el(
          'div',
          'field',
          el('span', 'outcome', `${target} gave ${result}`, status !== 0 && `, with exit status ${status}`),
          button('Open', () => openFile(result), { class: 'primary' }),
        )
      : [el('p', {}, `${target} gave no trace.`), failureNotice(recordingFailure(error ?? '', remedy))],
    transcript('Output', output),
    transcript('Messages', log),
  );
}

/**
 * @param {import('./service.js').Result[]} results
 * @param {string} directory
 */
function resultList(results, directory) {
  return card(
    'Traces',
    results.length === 0
      ? el('p', 'faint', `There are none yet in ${directory}.`)
      : plainTable(
          ['Name', 'Written', '>Size', '>'],
          results.map(({ name, size, modified }) => [
            button(name, () => openFile(name), { class: 'link' }),
            formatDate(modified),
            formatSize(size),
            el('a', { href: downloadAddress(name), download: name }, 'Download'),
          ]),
        ),
  );
}

export class RecordPage {
  /** @param {() => Promise<void>} filesChanged */
  constructor(filesChanged) {
    this.filesChanged = filesChanged;
    /** @type {Status | undefined} */
    this.status = undefined;
    this.isSending = false;
    /** What the last recording and the list of traces were drawn from. */
    this.drawn = '';
    this.timer = 0;
    this.configs = new ConfigPicker();
    this.targets = new TargetPicker((work) => this.attempt(work));
    this.duration = el('input', { 'aria-label': 'Duration', placeholder: 'such as 10s', size: 10 });
    // The second click of a double click would stop what the first has started.
    this.toggleButton = button('Start', ({ detail }) => detail <= 1 && this.toggle(), {
      class: 'primary big',
      disabled: true,
      'aria-keyshortcuts': 'r',
    });
    this.progress = el('span', { class: 'progress', role: 'status' });
    this.problem = el('div');
    this.connection = el('div');
    this.last = el('div');
    this.results = el('div');
    this.element = el(
      'div',
      'page',
      el(
        'div',
        'record-bar',
        this.toggleButton,
        this.progress,
        el('label', 'field', el('span', {}, 'Stop after'), this.duration),
      ),
      this.connection,
      this.problem,
      el('div', 'record-form', this.configs.element, this.targets.element),
      this.last,
      this.results,
    );
  }

  /** Gives the page, once it is up to date. */
  async shown() {
    await this.poll(true);
    return this.element;
  }

  /** @type {import('./service.js').Attempt} */
  async attempt(work) {
    try {
      await work();
    } catch (error) {
      fill(this.problem, failureNotice(error));
    }
  }

  /** @param {Status} status */
  showStatus(status) {
    this.status = status;
    this.targets.allowsCommands = status.allow_exec;
    const isIdle = status.state === 'idle';
    const [latest] = status.recordings;
    Object.assign(this.toggleButton, { textContent: isIdle ? 'Start' : 'Stop', disabled: status.state === 'stopping' });
    this.progress.classList.toggle('live', !isIdle);
    this.progress.textContent = isIdle
      ? 'Ready. Press R, or Ctrl+Enter, to start and stop.'
      : status.state === 'stopping'
        ? 'Stopping…'
        : `Recording ${latest.target}: ${(latest.elapsed_ms / 1000).toFixed(1)} s`;
    if (!isIdle) this.last.replaceChildren();
  }

  /** @param {Status} status */
  async showResults(status) {
    const latest = status.state === 'idle' && status.recordings[0];
    /** @type {{ results: import('./service.js').Result[] }} */
    const { results } = await ask('results');
    const sources = JSON.stringify([latest, results]);
    if (sources === this.drawn) return;
    await this.filesChanged();
    if (this.status !== status) return;
    this.drawn = sources;
    fill(this.last, latest && outcome(latest));
    fill(this.results, resultList(results, status.directory));
  }

  pollLater() {
    clearTimeout(this.timer);
    const interval = this.status?.state === 'idle' ? idleInterval : busyInterval;
    this.timer = setTimeout(() => (this.element.isConnected ? this.poll(false) : this.pollLater()), interval);
  }

  /**
   * A request that fails is made again, for as long as the page is open.
   * @param {boolean} withTargets
   */
  async poll(withTargets) {
    const before = this.status;
    try {
      const status = await ask('status');
      // The answer to a start or a stop that came meanwhile is newer.
      if (this.status === before) this.showStatus(status);
      await this.showResults(status);
      if (this.configs.configs.length === 0) await this.configs.load();
      if (withTargets || !this.targets.isLoaded) await this.targets.load();
      this.connection.replaceChildren();
    } catch (error) {
      fill(this.connection, failureNotice(error));
    }
    this.pollLater();
  }

  async start() {
    const duration = this.duration.value.trim();
    const request = { ...this.configs.settings, ...this.targets.settings, ...(duration && { duration }) };
    if ('exact' in request && !('command' in request)) {
      throw new Failure(
        'an exact profile needs a command to launch',
        'choose Command as the target, or another config',
      );
    }
    return ask('start', 'POST', request).catch((error) => {
      throw error instanceof Failure ? recordingFailure(error.message, error.remedy) : error;
    });
  }

  async toggle() {
    if (this.isSending || this.toggleButton.disabled) return;
    this.isSending = true;
    this.problem.replaceChildren();
    await this.attempt(async () => {
      const status = await (this.status?.state === 'idle'
        ? this.start()
        : ask('stop', 'POST', { id: this.status?.recordings[0].id }));
      this.showStatus(status);
      this.pollLater();
    });
    this.isSending = false;
  }

  /**
   * @param {KeyboardEvent} event
   * @param {boolean} isTyping
   * @returns {boolean} whether it was the hot key
   */
  handleKey({ key, ctrlKey, metaKey, repeat }, isTyping) {
    const isHotKey = ctrlKey || metaKey ? key === 'Enter' : key.toLowerCase() === 'r' && !isTyping;
    if (isHotKey && !repeat) this.toggle();
    return isHotKey;
  }
}
