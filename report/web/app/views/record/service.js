// The recording routes of `tally serve`, which docs/remote.md describes.

import { request } from '../../backend.js';

/**
 * @typedef {{ id: number, target: string, running: boolean, elapsed_ms: number, exit_status: number | null,
 *   result: string | null, error: string | null, remedy: string, output: string, log: string }} Recording
 * @typedef {{ allow_exec: boolean, directory: string, state: string, recordings: Recording[] }} Status
 * @typedef {{ pid: number, name: string, command: string[], threads: number, cpu_ms: number }} Process
 * @typedef {{ name: string, builtin: boolean, description: string, text: string, error: string | null }} Config
 * @typedef {{ name: string, size: number, modified: number }} Result
 * @typedef {(work: () => Promise<unknown>) => Promise<void>} Attempt runs something, and shows why if it fails
 */

/**
 * @param {string} route
 * @param {string} [method]
 * @param {object} [body]
 */
export async function ask(route, method = 'GET', body = undefined) {
  return (await request(`record/${route}`, {}, { method, body: body && JSON.stringify(body) })).json();
}
