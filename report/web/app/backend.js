// Where documents come from: the server that sent this page or, in an exported file, the page itself.

import { el, notice } from './dom.js';
import { once } from './model/cache.js';

/**
 * @typedef {{ name: string, kind: 'trace' | 'elf', size: number, modified: number, recorded: number,
 *   version: string }} FileEntry
 * @typedef {object} Catalog
 * @property {string} version
 * @property {boolean} can_record
 * @property {FileEntry[]} files
 * @property {string[]} [filters] those that an exported page opens with
 */

/** A failure that the user can act on. */
export class Failure extends Error {
  /**
   * @param {string} cause
   * @param {string} [remedy]
   */
  constructor(cause, remedy = '') {
    super(cause);
    this.remedy = remedy;
  }
}

/** @param {unknown} error */
export function failureNotice(error) {
  if (!(error instanceof Failure)) console.error(error);
  const { message, remedy } = error instanceof Failure ? error : new Failure(String(error));
  return notice(
    'error',
    el('div', {}, el('b', {}, 'Error: '), message),
    remedy && el('div', {}, el('b', {}, 'Remedy: '), remedy),
  );
}

export const isOffline = document.getElementById('document-files') !== null;

const token = new URLSearchParams(location.search).get('token') ?? '';

/**
 * @param {string} route
 * @param {Record<string, string>} [query]
 * @param {RequestInit} [options]
 */
export async function request(route, query = {}, options = {}) {
  const address = `api/${route}?${new URLSearchParams(query)}`;
  const response = await fetch(address, { ...options, headers: { Authorization: `Bearer ${token}` } }).catch(() => {
    throw new Failure('the server does not answer', 'start it again, and open the address that it prints');
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({ error: `the server answered with status ${response.status}` }));
  throw new Failure(reply.error, reply.remedy);
}

/**
 * @param {string} text
 * @returns {Uint8Array<ArrayBuffer>}
 */
function fromBase64(text) {
  if ('fromBase64' in Uint8Array) return /** @type {any} */ (Uint8Array).fromBase64(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

/**
 * One of the documents of an exported file, which are compressed and in base 64.
 * @param {string} name
 */
export function embedded(name) {
  const bytes = fromBase64(document.getElementById(`document-${name}`)?.textContent ?? '');
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate')));
}

/** @returns {Promise<Catalog>} */
export async function fetchCatalog() {
  return (isOffline ? embedded('files') : await request('files')).json();
}

/**
 * That of the file from which a response was made.
 * @param {Response} response
 */
export function versionOf(response) {
  return response.headers.get('ETag')?.slice(1, -1) ?? '';
}

/** @param {string} file */
export async function fetchProfile(file) {
  const response = isOffline ? embedded('profile') : await request('profile', { file });
  return { version: versionOf(response), buffer: await response.arrayBuffer() };
}

/** @type {Map<string, Promise<any>>} */
const recent = new Map();
const recentLimit = 32;

/**
 * A JSON document about a file. The last few are kept, so that going back needs no request.
 * @param {string} route
 * @param {FileEntry} file
 * @param {Record<string, string>} query it must hold the version of any other file that the document is made from
 * @param {(response: Response) => Promise<unknown>} [parse]
 */
export function fetchDocument(route, file, query, parse = (response) => response.json()) {
  const key = JSON.stringify([route, file, query]);
  const result = once(recent, key, () => request(route, { file: file.name, ...query }).then(parse), recentLimit);
  result.catch(() => recent.delete(key));
  return result;
}

/** @param {string} file */
export function downloadAddress(file) {
  return `api/download?${new URLSearchParams({ file, token })}`;
}
