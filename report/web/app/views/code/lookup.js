// Finding the function that the state names, and fetching listings.

import { Failure, embedded, fetchDocument, isOffline, versionOf } from '../../backend.js';
import { baseName } from '../../format.js';
import { chosenFunction } from '../../functions.js';
import { holderName } from '../../model/copies.js';
import { withoutParameters } from '../../model/names.js';
import { Mark, hasMark, spellModule } from '../../model/profile.js';
import { functionItems } from '../../model/tables.js';
import { instructionAt, parseAddress } from './types.js';

/**
 * @typedef {import('../../context.js').Context} Context
 * @typedef {import('../../model/copies.js').Subject} Subject
 * @typedef {import('./types.js').Listing} Listing
 */

/** @type {Promise<Record<number, Listing>> | undefined} */
let exported;

export function missingCodeFailure() {
  return new Failure(
    'this page does not hold the code of that function',
    'an exported page has at most the costliest; `tally view` shows any',
  );
}

/**
 * @param {Context} context
 * @param {number[]} numbers of pieces of code
 * @returns {Promise<Record<number, Listing | undefined>>} an exported page may lack some
 */
export async function fetchListings({ file, profile: { version } }, numbers) {
  if (isOffline) return (exported ??= embedded('code').json());
  return fetchDocument('code', file, { version, functions: numbers.join(',') }, async (response) => {
    if (versionOf(response) === version) return response.json();
    throw new Failure(`${file.name} has changed since it was loaded`, 'reload it');
  });
}

/**
 * @param {Context} context
 * @param {number[]} modules
 * @param {string} symbol a name or an address
 * @returns {Promise<Listing>}
 */
async function askForListing(context, modules, symbol) {
  const { file, profile, state } = context;
  const paths = modules.map((module) => profile.modules[module].path);
  if (!isOffline) {
    const query = { module: state.module && (paths[0] ?? state.module), name: symbol, version: profile.version };
    const { functions, notes } = await fetchDocument('annotate', file, query);
    return { ...functions[0], notes };
  }
  const address = parseAddress(symbol) ?? -1n;
  const listing = Object.values(await fetchListings(context, [])).find(
    (each) =>
      each && paths.includes(spellModule(profile, each.module)) && instructionAt(each.instructions, address) >= 0,
  );
  if (!listing) throw missingCodeFailure();
  return listing;
}

/**
 * @param {import('../../model/profile.js').Profile} profile
 * @param {number} label
 * @returns {Subject}
 */
function subjectOfLabel({ labels, names }, label) {
  return { module: labels.module[label], name: names[label] };
}

/**
 * Of those that a name can mean, the one with the most selected cost.
 * @param {Context} context
 * @param {number[]} modules
 * @param {string} symbol
 */
function subjectNamed({ analysis, profile }, modules, symbol) {
  const costs = new Map(functionItems(analysis).map(({ label, total }) => [label, total(analysis.costs)]));
  const labels = [...profile.names.keys()]
    .filter((label) => hasMark(profile, label, Mark.code) && modules.includes(profile.labels.module[label]))
    .sort((a, b) => (costs.get(b) ?? 0) - (costs.get(a) ?? 0));
  const label =
    labels.find((each) => profile.names[each] === symbol) ??
    labels.find((each) => `::${withoutParameters(profile.names[each])}`.endsWith(`::${symbol}`));
  return label === undefined ? undefined : subjectOfLabel(profile, label);
}

/**
 * @param {import('../../model/profile.js').Profile} profile
 * @param {number[]} modules
 * @param {string} symbol the address of a frame, or at which the piece of code that holds one starts
 */
function subjectAt(profile, modules, symbol) {
  const { module, address, start, function: numbers } = profile.frames;
  const wanted = parseAddress(symbol);
  const frame = module.findIndex(
    (each, i) => i > 0 && (address[i] === wanted || start[i] === wanted) && modules.includes(each),
  );
  return frame < 0 ? undefined : { module: module[frame], name: holderName(profile, frame), number: numbers[frame] };
}

/**
 * @param {Context} context
 * @returns {Promise<Subject & { number?: number } | Listing | undefined>} a function of the trace, perhaps with the
 *   number of the copy that was asked for; or the listing of code that the trace does not mention
 */
export async function findSubject(context) {
  const { profile, state } = context;
  if (!state.symbol) {
    const isChosen = /^\d+$/.test(state.function) && hasMark(profile, Number(state.function), Mark.code);
    const label = isChosen ? Number(state.function) : chosenFunction(context)?.label;
    return label === undefined ? undefined : subjectOfLabel(profile, label);
  }
  const modulesNamed = (/** @type {string} */ name) => {
    const spelt = spellModule(profile, name);
    return [...profile.modules.keys()].filter((module) => {
      const { path } = profile.modules[module];
      return !name || path === spelt || baseName(path) === name;
    });
  };
  const modules = modulesNamed(state.module);
  const subject = subjectAt(profile, modules, state.symbol) ?? subjectNamed(context, modules, state.symbol);
  if (subject) return subject;
  const listing = await askForListing(context, modules, state.symbol);
  return subjectAt(profile, modulesNamed(listing.module), listing.address) ?? listing;
}
