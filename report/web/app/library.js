// The files on offer, which may change while the page is open, and the profiles that have been loaded from them.

import { fetchCatalog, fetchProfile } from './backend.js';
import { once } from './model/cache.js';
import { decodeProfile } from './model/profile.js';

const openProfileLimit = 8;

class Library {
  constructor() {
    /** @type {import('./backend.js').Catalog} */
    this.catalog = { version: '', can_record: false, files: [] };
    /** @type {Map<string, string>} the version of each file that the page is drawn from, by its name */
    this.shown = new Map();
    /** @type {Map<string, Promise<import('./model/profile.js').Profile>>} */
    this.profiles = new Map();
    /** Counts the requests for the catalog, so that a slow answer does not replace a later one. */
    this.asked = 0;
    this.answered = 0;
  }

  /** @returns {Promise<boolean>} whether anything has changed */
  async refresh() {
    const mine = ++this.asked;
    const catalog = await fetchCatalog();
    if (mine < this.answered) return false;
    this.answered = mine;
    if (JSON.stringify(catalog) === JSON.stringify(this.catalog)) return false;
    this.catalog = catalog;
    return true;
  }

  /** @param {string} name */
  find(name) {
    return this.catalog.files.find((file) => file.name === name);
  }

  /** The names of the shown files that have changed or gone since. */
  get outdated() {
    return [...this.shown].filter(([name, version]) => this.find(name)?.version !== version).map(([name]) => name);
  }

  /** @param {import('./backend.js').FileEntry} file */
  load({ name, version }) {
    const key = `${name}/${version}`;
    const profile = once(this.profiles, key, () => fetchProfile(name).then(decodeProfile), openProfileLimit);
    profile.catch(() => this.profiles.delete(key));
    return profile;
  }
}

export const library = new Library();
