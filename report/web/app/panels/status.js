// The bar at the bottom, which says of every figure above it what it is a part of, and how far it can be trusted.

import { el, qualityBadge } from '../dom.js';
import { formatWeight } from '../figures.js';
import { counted, formatPercent } from '../format.js';
import { selectionLine } from '../functions.js';

/** @param {import('../context.js').Context} context */
export function statusBar({ analysis, profile }) {
  const { event, costs } = analysis;
  selectionLine.replaceChildren();
  return [
    qualityBadge(event.quality),
    el('span', 'whole', el('b', {}, formatWeight(event, costs.whole)), ` ${event.name}`),
    event.sampled && el('span', {}, counted(analysis.sampleCount, 'sample')),
    costs.whole !== event.recorded && el('span', {}, `${formatPercent(costs.whole, event.recorded)} of the trace`),
    el('span', {}, `${event.engine || 'unknown'} engine`),
    event.lost > 0 && el('span', 'alarm', `${counted(event.lost, 'record')} lost`),
    !profile.run.complete && el('span', 'alarm', 'the recording was cut short'),
    event.recorded > Number.MAX_SAFE_INTEGER && el('span', 'alarm', 'figures are rounded to 15 digits'),
    selectionLine,
  ];
}
