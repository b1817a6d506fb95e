// Choosing a sampling config, and editing the user's own.

import { Failure, failureNotice } from '../../backend.js';
import { button, card, el, fill, notice, select } from '../../dom.js';
import { ask } from './service.js';

/** @typedef {import('./service.js').Config} Config */

// These cannot be the names of configs.
const exactChoice = '/exact';
const eventsChoice = '/events';

export class ConfigPicker {
  constructor() {
    /** @type {Config[]} */
    this.configs = [];
    this.chosen = 'time';
    /** The config to go back to when the typed events are deleted. */
    this.lastConfig = this.chosen;
    this.isEditing = false;
    this.choice = el('div', 'form');
    this.eventsTitle = el('span');
    this.body = el('div', 'form');
    this.events = el('input', {
      'aria-label': 'Events',
      placeholder: 'such as call:malloc or syscall:write',
      spellcheck: 'false',
    });
    this.element = card('What to record', this.body);
    // Events take the place of a config, and the list shows that.
    this.events.addEventListener('input', () => {
      if (this.chosen !== exactChoice) this.choose(this.events.value.trim() ? eventsChoice : this.lastConfig);
    });
  }

  /** The part of a request to start. */
  get settings() {
    if (this.isEditing) throw new Failure('a config is being edited', 'save it, or cancel');
    const events = this.events.value.trim();
    if (this.chosen === exactChoice) return { exact: 'paths', ...(events && { events: [events] }) };
    if (this.chosen !== eventsChoice) return { config: this.chosen };
    if (events) return { events: [events] };
    throw new Failure('there are no events', 'type some, or choose a config');
  }

  async load() {
    this.show((await ask('configs')).configs);
  }

  /**
   * @param {Config[]} configs
   * @param {string} [chosen]
   */
  show(configs, chosen = this.chosen) {
    this.configs = configs;
    this.isEditing = false;
    fill(this.body, this.choice, el('label', 'field', this.eventsTitle, this.events));
    this.choose(chosen);
  }

  /** @param {string} wanted */
  choose(wanted) {
    const { configs } = this;
    const config = wanted.startsWith('/') ? undefined : (configs.find(({ name }) => name === wanted) ?? configs[0]);
    this.chosen = config?.name ?? wanted;
    if (config) this.lastConfig = config.name;
    /** @type {[string, string][]} */
    const choices = configs.map(({ name }) => [name, name]);
    choices.push([exactChoice, 'exact profile'], [eventsChoice, 'the events below']);
    const list = select('Config', choices, this.chosen, (name) => {
      const hadKeyboard = document.activeElement === list;
      this.events.value = '';
      this.choose(name);
      if (hadKeyboard) this.choice.querySelector('select')?.focus();
    });
    const description =
      wanted === exactChoice
        ? 'Counts every instruction of a launched command, by call path.'
        : 'Records the events that are typed below, at their usual periods.';
    fill(
      this.choice,
      el(
        'div',
        'field',
        el('span', {}, 'Config'),
        list,
        config && button(config.builtin ? 'Copy and edit' : 'Edit', () => this.edit(config)),
      ),
      el('p', 'faint', config?.description ?? description),
      config?.error && notice('warning', config.error),
    );
    this.eventsTitle.textContent = config ? 'Or events' : 'Events';
  }

  /** @param {Config} config */
  edit(config) {
    const name = el('input', {
      'aria-label': 'Config name',
      value: config.builtin ? `my-${config.name}` : config.name,
    });
    const text = el('textarea', { 'aria-label': 'Config text', rows: 16, spellcheck: 'false' }, config.text);
    const problem = el('div');
    /** @param {unknown} error */
    const complain = (error) => fill(problem, failureNotice(error));
    /** @type {(method: string, target: string, body?: object) => Promise<void>} */
    const send = async (method, target, body) => {
      const { configs } = await ask(`configs/${encodeURIComponent(target)}`, method, body);
      this.events.value = '';
      this.show(configs, target);
    };
    const save = async () => {
      const typed = name.value.trim();
      // The server keeps names in lower case, and may have gained a config since the list was loaded.
      const target = typed.toLowerCase();
      /** @type {{ configs: Config[] }} */
      const { configs } = await ask('configs');
      const replaces = typed !== config.name && configs.some((each) => !each.builtin && each.name === target);
      if (!replaces || confirm(`Replace the config ${target}?`)) await send('PUT', target, { text: text.value });
    };
    this.isEditing = true;
    fill(
      this.body,
      el('label', 'field', el('span', {}, 'Name'), name),
      text,
      problem,
      el(
        'div',
        'field',
        button('Save', () => save().catch(complain), { class: 'primary' }),
        button('Cancel', () => this.show(this.configs)),
        !config.builtin &&
          button(
            'Delete',
            () => confirm(`Delete the config ${config.name}?`) && send('DELETE', config.name).catch(complain),
          ),
      ),
    );
    text.focus();
  }
}
