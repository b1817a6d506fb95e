// The code browser for a trace.

import { Failure, embedded, fetchDocument, isOffline } from '../../backend.js';
import { button, placeholder } from '../../dom.js';
import { inUnit } from '../../figures.js';
import { choosing, chosenFunction } from '../../functions.js';
import { shortName } from '../../model/names.js';
import { Mark, hasMark, moduleOf, spellModule } from '../../model/profile.js';
import { functionItems } from '../../model/tables.js';
import { go } from '../../state.js';
import { openMenu, pointBelow } from '../../widgets/menu.js';
import { listingPanel } from './listing.js';
import { withSelectedCosts } from './selected_costs.js';
import { instructionAt } from './types.js';

/**
 * @typedef {import('../../context.js').Context} Context
 * @typedef {import('./types.js').Listing} Listing
 * @typedef {{ functions: Listing[], events: { name: string, total: number }[], notes: string[] }} Annotation
 */

const menuLimit = 25;

/** @type {Promise<Annotation> | undefined} */
let exported;

/**
 * @param {Context} context
 * @param {string} module
 * @param {string} name or an address
 * @returns {Promise<Annotation>}
 */
async function findListings({ file, profile }, module, name) {
  if (!isOffline) return fetchDocument('annotate', file, { module, name });
  /** @type {Annotation} */
  const all = await (exported ??= embedded('code').json());
  const holds = (/** @type {Listing} */ { instructions, ...listing }) =>
    /^0x[0-9a-f]+$/.test(name)
      ? listing.address === name || instructionAt(instructions, BigInt(name)) >= 0
      : listing.name === name || instructions.some(({ frames }) => frames.some((place) => place.function === name));
  const isInModule = (/** @type {Listing} */ listing) =>
    !module || spellModule(profile, listing.module) === spellModule(profile, module);
  const functions = all.functions.filter((listing) => isInModule(listing) && holds(listing));
  if (functions.length > 0) return { ...all, functions, notes: functions[0].notes ?? [] };
  throw new Failure(
    'this page does not hold the code of that function',
    'an exported page has at most the costliest; `tally view` shows any',
  );
}

/**
 * @param {Context} context
 * @param {Listing[]} others the further functions that the name can mean
 */
function functionMenuButton({ analysis, profile, unit }, others) {
  const { costs, event } = analysis;
  const opener = button(
    'Go to…',
    () =>
      openMenu(
        pointBelow(opener),
        [
          ...others.map(({ name, module, address }) => ({
            label: `Also in ${shortName(name)}`,
            action: () => go({ module, symbol: address, at: '' }),
          })),
          ...functionItems(analysis)
            .filter(({ label }) => hasMark(profile, label, Mark.code))
            .sort((a, b) => b.self(costs) - a.self(costs))
            .slice(0, menuLimit)
            .map(({ label, self }) => ({
              label: `${inUnit(unit, event, self(costs), costs.whole)}  ${shortName(profile.names[label])}`,
              action: () => go(choosing(label)),
            })),
        ],
        'The costliest functions',
      ),
    { 'aria-haspopup': 'menu' },
  );
  return opener;
}

/** @param {Context} context */
export async function codeView(context) {
  const { analysis, profile, state, unit } = context;
  let { module, symbol } = state;
  if (!symbol) {
    const label = chosenFunction(context)?.label;
    if (label === undefined) return placeholder('Nothing is selected.');
    const address = profile.labels.address[label];
    module = moduleOf(profile, label).path;
    symbol = address ? `0x${address.toString(16)}` : profile.names[label];
  }
  const {
    functions: [first, ...others],
    events,
    notes,
  } = await findListings(context, module, symbol);

  const { selection } = analysis;
  const isPart = !selection.isWhole || profile.run.selection !== '';
  const isRecounted = isPart && !profile.isExact;
  const index = Math.max(
    0,
    events.findIndex(({ name }) => name === analysis.event.name),
  );
  const whole = isRecounted ? selection.sumByPlace(selection.event, 1).reduce((a, b) => a + b, 0) : events[index].total;
  return listingPanel(isRecounted ? withSelectedCosts(first, analysis) : first, state, {
    module: first.module,
    heat: { event: isRecounted ? 0 : index, format: (weight) => inUnit(unit, analysis.event, weight, whole) },
    tools: functionMenuButton(context, others),
    notes: [
      ...notes,
      ...(isPart && !isRecounted ? ['These costs are those of all threads.'] : []),
      ...(state.filters.length > 0 ? ['The filters do not apply to these costs.'] : []),
    ],
  });
}
