// The page of `tally serve` that starts and stops recordings. It is made once, and keeps what was typed into it.

import { downloadAddress, failureNotice } from '../../backend.js';
import { button, card, el, fill, notice, plainTable } from '../../dom.js';
import { formatDate, formatSize } from '../../format.js';
import { openFile } from '../../state.js';
import { ConfigPicker } from './configs.js';
import { ask } from './service.js';
import { TargetPicker } from './targets.js';

/** @typedef {import('./service.js').Status} Status */

// In milliseconds. Another client may start a recording, so an idle server is asked too.
const busyInterval = 250;
const idleInterval = 2000;

/** @param {import('./service.js').Recording} recording */
function outcome({ target, result, error, exit_status: status, output, log }) {
  /** @type {(title: string, text: string) => import('../../dom.js').Child} */
  const transcript = (title, text) =>
    text && el('details', { open: !result }, el('summary', {}, title), el('pre', {}, text));
  return card(
    'Last recording',
    result
      ? el(
          'div',
          'field',
          el('span', 'outcome', `${target} gave ${result}`, status !== 0 && `, with exit status ${status}`),
          button('Open', () => openFile(result), { class: 'primary' }),
        )
      : notice('error', `${target}: ${error}`),
    transcript('Output', output),
    transcript('Messages', log),
  );
}

export class RecordPage {
  /** @param {() => Promise<void>} filesChanged */
  constructor(filesChanged) {
    this.filesChanged = filesChanged;
    /** @type {Status | undefined} */
    this.status = undefined;
    this.isSending = false;
    /** What the list of traces was last loaded after. */
    this.lastEnded = '';
    this.timer = 0;
    this.configs = new ConfigPicker();
    this.targets = new TargetPicker((work) => this.attempt(work));
    this.duration = el('input', { 'aria-label': 'Duration', placeholder: 'such as 10s', size: 10 });
    this.toggleButton = button('Start', () => this.toggle(), {
      class: 'primary big',
      disabled: true,
      'aria-keyshortcuts': 'r',
    });
    this.progress = el('span', { class: 'progress', role: 'status' });
    this.problem = el('div');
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
      this.problem,
      el('div', 'record-form', this.configs.element, this.targets.element),
      this.last,
      this.results,
    );
  }

  /** Gives the page, once it is up to date. */
  async shown() {
    await this.attempt(async () => {
      const isFirst = !this.status;
      await this.update(await ask('status'));
      if (isFirst) await this.configs.load();
      await this.targets.load();
    });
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
  async update(status) {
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
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.poll(), isIdle ? idleInterval : busyInterval);

    const ended = isIdle ? `${latest?.id}` : '';
    if (ended === this.lastEnded && this.results.firstChild) return;
    this.lastEnded = ended;
    /** @type {[{ results: import('./service.js').Result[] }, void]} */
    const [{ results }] = await Promise.all([ask('results'), this.filesChanged()]);
    fill(this.last, isIdle && latest && outcome(latest));
    fill(
      this.results,
      card(
        'Traces',
        results.length === 0
          ? el('p', 'faint', `There are none yet in ${status.directory}.`)
          : plainTable(
              ['Name', 'Written', '>Size', '>'],
              results.map(({ name, size, modified }) => [
                button(name, () => openFile(name), { class: 'link' }),
                formatDate(modified),
                formatSize(size),
                el('a', { href: downloadAddress(name), download: name }, 'Download'),
              ]),
            ),
      ),
    );
  }

  poll() {
    if (!this.element.isConnected) return;
    const before = this.status;
    this.attempt(async () => {
      const status = await ask('status');
      // The answer to a start or a stop that came meanwhile is newer.
      if (this.status === before) await this.update(status);
    });
  }

  async toggle() {
    if (this.isSending || this.toggleButton.disabled) return;
    this.isSending = true;
    this.problem.replaceChildren();
    await this.attempt(async () => {
      const duration = this.duration.value.trim();
      const status =
        this.status?.state === 'idle'
          ? await ask('start', 'POST', {
              ...this.configs.settings,
              ...this.targets.settings,
              ...(duration && { duration }),
            })
          : await ask('stop', 'POST', { id: this.status?.recordings[0].id });
      this.isSending = false;
      await this.update(status);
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
