// Choosing what to record: a running process, a command, or the whole system.

import { Failure } from '../../backend.js';
import { button, card, el, fill, notice, segments } from '../../dom.js';
import { formatCount, formatTime } from '../../format.js';
import { matcher } from '../../model/search.js';
import { Table, numberColumn, textColumn } from '../../widgets/table.js';
import { ask } from './service.js';

/** @typedef {import('./service.js').Process} Process */

export class TargetPicker {
  /** @param {import('./service.js').Attempt} attempt */
  constructor(attempt) {
    this.attempt = attempt;
    this.kind = 'process';
    this.allowsCommands = false;
    this.isLoaded = false;
    /** @type {Process[]} */
    this.processes = [];
    /** @type {number | undefined} */
    this.pid = undefined;
    this.filter = el('input', { type: 'search', 'aria-label': 'Find a process', placeholder: 'Find a process' });
    this.command = el('input', {
      'aria-label': 'Command',
      placeholder: './program --option',
      spellcheck: 'false',
      class: 'name',
    });
    this.list = el('div', 'process-list');
    this.body = el('div', 'form');
    this.element = card('Target', this.body);
    this.filter.addEventListener('input', () => this.showProcesses());
  }

  /** The part of a request to start. */
  get settings() {
    if (this.kind === 'system') return { system: true };
    if (this.kind === 'command' && this.command.value.trim()) return { command: this.command.value };
    if (this.kind === 'process' && this.pid !== undefined) return { pid: this.pid };
    throw new Failure('there is no target', this.kind === 'command' ? 'type a command' : 'choose a process');
  }

  async load() {
    this.processes = (await ask('targets')).processes;
    this.isLoaded = true;
    const focused = [this.filter, this.command].find((box) => box === document.activeElement);
    this.show();
    focused?.focus();
  }

  show() {
    const kinds = segments(
      'Target',
      [
        ['process', 'Process'],
        ['command', 'Command'],
        ['system', 'Whole system'],
      ],
      this.kind,
      (kind) => {
        this.kind = kind;
        this.show();
        this.body.querySelector('input')?.focus();
      },
    );
    if (this.kind === 'process') {
      fill(
        this.body,
        el(
          'div',
          'field',
          kinds,
          this.filter,
          button('Refresh', () => this.attempt(() => this.load())),
        ),
        this.list,
      );
      this.showProcesses();
    } else if (this.kind === 'system') {
      fill(
        this.body,
        el('div', 'field', kinds),
        el('p', 'faint', 'Every process on every CPU. The server needs the right to do so.'),
      );
    } else {
      fill(
        this.body,
        el('div', 'field', kinds),
        this.allowsCommands
          ? [this.command, el('p', 'faint', "It runs in the server's folder, through sh if it needs a shell.")]
          : notice('info', 'To launch commands, start the server with --allow-exec.'),
      );
    }
  }

  showProcesses() {
    const matches = matcher(this.filter.value);
    const rows = this.processes.filter(({ pid, name, command }) => matches(`${pid} ${name} ${command.join(' ')}`));
    // Only a process that is on the list can be the target.
    if (!rows.some(({ pid }) => pid === this.pid)) this.pid = undefined;
    /** @type {Table<Process>} */
    const table = new Table({
      label: 'Processes',
      columns: [
        numberColumn('PID', '76px', (row) => row.pid, String),
        textColumn('Name', 'minmax(90px, 1fr)', (row) => row.name),
        numberColumn('Threads', '72px', (row) => row.threads, formatCount),
        numberColumn('CPU', '88px', (row) => row.cpu_ms * 1e6, formatTime),
        textColumn('Command', 'minmax(100px, 2fr)', (row) => row.command.join(' '), 'name faint'),
      ],
      rows,
      sort: '-cpu',
      secondary: true,
      key: ({ pid }) => pid,
      isSelected: ({ pid }) => pid === this.pid,
      select: ({ pid }) => (this.pid = pid),
    });
    fill(this.list, table.element);
  }
}
