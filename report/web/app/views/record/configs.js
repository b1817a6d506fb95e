// Choosing a sampling config, and editing the user's own.

import { failureNotice } from '../../backend.js';
import { button, card, el, fill, notice, select } from '../../dom.js';
import { ask } from './service.js';

/** @typedef {import('./service.js').Config} Config */

// It cannot be the name of a config.
const exactChoice = '/exact';

export class ConfigPicker {
  constructor() {
    /** @type {Config[]} */
    this.configs = [];
    this.chosen = 'time';
    this.body = el('div', 'form');
    this.events = el('input', {
      'aria-label': 'Events',
      placeholder: 'such as call:malloc or syscall:write',
      spellcheck: 'false',
    });
    this.element = card('What to record', this.body);
  }

  /** The part of a request to start. */
  get settings() {
    const events = this.events.value.trim();
    if (this.chosen === exactChoice) return { exact: 'paths', ...(events && { events: [events] }) };
    return events ? { events: [events] } : { config: this.chosen };
  }

  async load() {
    this.show((await ask('configs')).configs);
  }

  /** @param {Config[]} configs */
  show(configs) {
    this.configs = configs;
    if (this.chosen !== exactChoice && !configs.some(({ name }) => name === this.chosen)) this.chosen = configs[0].name;
    const config = configs.find(({ name }) => name === this.chosen);
    /** @type {[string, string][]} */
    const choices = configs.map(({ name }) => [name, name]);
    fill(
      this.body,
      el(
        'div',
        'field',
        el('span', {}, 'Config'),
        select('Config', [...choices, [exactChoice, 'exact profile']], this.chosen, (name) => {
          this.chosen = name;
          this.show(configs);
          this.body.querySelector('select')?.focus();
        }),
        config && button(config.builtin ? 'Copy and edit' : 'Edit', () => this.edit(config)),
      ),
      el('p', 'faint', config?.description ?? 'Counts every instruction of a launched command, by call path.'),
      config?.error && notice('warning', config.error),
      el('label', 'field', el('span', {}, config ? 'Or events' : 'Events'), this.events),
    );
  }

  /** @param {Config} config */
  edit(config) {
    const name = el('input', {
      'aria-label': 'Config name',
      value: config.builtin ? `my-${config.name}` : config.name,
    });
    const text = el('textarea', { 'aria-label': 'Config text', rows: 16, spellcheck: 'false' }, config.text);
    const problem = el('div');
    /** @type {(method: string, target: string, body?: object) => Promise<void>} */
    const send = async (method, target, body) => {
      try {
        const { configs } = await ask(`configs/${encodeURIComponent(target)}`, method, body);
        this.chosen = target;
        this.show(configs);
      } catch (error) {
        fill(problem, failureNotice(error));
      }
    };
    const save = () => {
      const target = name.value.trim();
      const replacesAnother =
        target !== config.name && this.configs.some((each) => !each.builtin && each.name === target);
      if (!replacesAnother || confirm(`Replace the config ${target}?`)) send('PUT', target, { text: text.value });
    };
    fill(
      this.body,
      el('label', 'field', el('span', {}, 'Name'), name),
      text,
      problem,
      el(
        'div',
        'field',
        button('Save', save, { class: 'primary' }),
        button('Cancel', () => this.show(this.configs)),
        !config.builtin &&
          button('Delete', () => confirm(`Delete the config ${config.name}?`) && send('DELETE', config.name)),
      ),
    );
    text.focus();
  }
}
