// What the views are given.

import { analyse } from './model/analysis.js';

/**
 * @typedef {object} FileContext
 * @property {import('./state.js').State} state
 * @property {import('./backend.js').Catalog} catalog
 * @property {import('./backend.js').FileEntry} file
 * @property {import('./model/profile.js').Profile} [profile] unless the file is an ELF file, or cannot be read
 */

/**
 * @typedef {object} TraceParts
 * @property {import('./model/profile.js').Profile} profile
 * @property {import('./model/analysis.js').Analysis} analysis
 * @property {'percent' | 'count' | 'time'} unit
 */

/** @typedef {FileContext & TraceParts} Context */

/**
 * @param {FileContext} context
 * @param {import('./model/profile.js').Profile} profile
 * @returns {Context}
 */
export function traceContext(context, profile) {
  const analysis = analyse(profile, context.state);
  const { sampled, isTime } = analysis.event;
  const wanted = context.state.unit;
  const isValid = wanted === 'percent' || wanted === 'count' || (wanted === 'time' && isTime);
  return { ...context, profile, analysis, unit: isValid ? wanted : sampled ? 'percent' : 'count' };
}
