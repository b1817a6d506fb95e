// A trace, as profile_document.cc sends it.

import { baseName, formatAddress } from '../format.js';

/**
 * @typedef {object} EventInfo
 * @property {string} name
 * @property {string} engine
 * @property {string} quality
 * @property {string} note
 * @property {boolean} isTime its weights are nanoseconds
 * @property {boolean} sampled its figures have a sampling error
 * @property {number} period
 * @property {string} total as the engine counted it
 * @property {number} recorded the sum of the weights in the document
 * @property {number} samples
 * @property {number} lost
 */

/**
 * @typedef {object} Run
 * @property {string} command
 * @property {string} version
 * @property {number} date
 * @property {number} wallTime
 * @property {number} exitStatus
 * @property {boolean} complete
 * @property {string} selection the options that narrowed an exported page to a part of the trace
 * @property {string[]} warnings
 * @property {[string, string][]} host
 * @property {[string, string][]} conditions
 * @property {string[]} notes
 * @property {{ name: string, entries: number, counts: string[] }[]} regions
 */

/**
 * The samples of one event in one thread, in time order: a stretch of the columns `time`, `weight`, `place` and so on.
 * @typedef {{ event: number, thread: number, blocked: boolean, begin: number, end: number,
 *   evenWeight?: number }} Series
 */

/**
 * @typedef {object} Head
 * @property {boolean} isExact it has costs, not samples, and so no times
 * @property {boolean} isFlat its places are frames, not stacks
 * @property {boolean} isPart it was exported with a selection, and has no names from outside that
 * @property {boolean} showsInlined its paths have a node for each inlined function
 * @property {Run} run
 * @property {EventInfo[]} events
 * @property {{ pid: number, tid: number, name: string, process: string }[]} threads
 * @property {{ path: string, hint: string, isSystem: boolean }[]} modules
 * @property {string[]} names of the labels: the functions, after the four that stand for no code
 * @property {string[]} strings
 * @property {string[]} details
 * @property {Series[]} series
 * @property {Record<string, [number, number] | undefined>} columns the offset and length of each
 */

/** @typedef {ReturnType<typeof decodeProfile>} Profile */

export const Label = { root: 0, truncated: 1, noFrames: 2, other: 3 };
export const Mark = { code: 1, kernel: 2, noDebugInfo: 4, inlined: 8 };
/** The event of the series whose weights are an exact profile's numbers of calls. */
export const callsEvent = -1;

/** Reads what times_and_weights() in profile_document.cc wrote. */
class SampleReader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.offset = 0;
  }

  number() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.offset++];
      value += (byte & 127) * scale;
      if ((byte & 128) === 0) return value;
    }
  }

  /**
   * @param {Float64Array} times of one series
   * @param {Float64Array} weights
   * @returns {number | undefined} the weight that they all have, if they have one
   */
  fill(times, weights) {
    let isEven = true;
    for (let i = 0, time = 0, weight = 0; i < times.length; i++) {
      const hasWeight = this.bytes[this.offset] & 1;
      time += (this.number() - hasWeight) / 2;
      if (hasWeight) weight = this.number();
      if (hasWeight && i > 0) isEven = false;
      times[i] = time;
      weights[i] = weight;
    }
    return isEven ? weights[0] : undefined;
  }
}

/** @param {{ buffer: ArrayBuffer, version: string }} document */
export function decodeProfile({ buffer, version }) {
  const headSize = new DataView(buffer).getUint32(0, true);
  /** @type {Head} */
  const head = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, headSize)));
  /**
   * @template T
   * @param {new (buffer: ArrayBuffer, offset: number, length: number) => T} Type
   * @param {string} name
   */
  const column = (Type, name) => {
    const [offset, length] = head.columns[name] ?? [0, 0];
    return new Type(buffer, 4 + headSize + offset, length);
  };
  const integers = (/** @type {string} */ name) => column(Int32Array, name);
  const place = integers('place');
  const [time, weight] = [new Float64Array(place.length), new Float64Array(place.length)];
  const reader = new SampleReader(column(Uint8Array, 'timesAndWeights'));
  for (const series of head.series) {
    series.evenWeight = reader.fill(time.subarray(series.begin, series.end), weight.subarray(series.begin, series.end));
  }
  return {
    ...head,
    version,
    duration: head.series.reduce((end, series) => Math.max(end, time[series.end - 1] + 1), head.run.wallTime || 1),
    labels: {
      module: integers('labelModule'),
      file: integers('labelFile'),
      address: column(BigUint64Array, 'labelAddress'),
      marks: column(Uint8Array, 'labelMarks'),
    },
    paths: { parent: integers('pathParent'), label: integers('pathLabel'), ofPlace: integers('pathOfPlace') },
    // The first two stacks are the roots: of whole stacks, and of truncated ones.
    stacks: { parent: integers('stackParent'), frame: integers('stackFrame') },
    // A frame has the locations from its entry in `locations` up to the next frame's, innermost first. `function`
    // numbers the piece of code that holds it, which begins at `start` unless that is 0.
    frames: {
      module: integers('frameModule'),
      address: column(BigUint64Array, 'frameAddress'),
      start: column(BigUint64Array, 'frameStart'),
      function: integers('frameFunction'),
      locations: integers('frameLocations'),
    },
    locations: {
      function: integers('locationFunction'),
      file: integers('locationFile'),
      line: integers('locationLine'),
    },
    samples: {
      time,
      weight,
      place,
      cpu: column(Int16Array, 'cpu'),
      detail: integers('detail'),
      extra: integers('extra'),
    },
    // What a sample's `extra` stands for: its tick or -1, and where its values end in `valueText`.
    extras: {
      tick: column(Float64Array, 'extraTick'),
      valuesEnd: column(Float64Array, 'extraValuesEnd'),
      valueText: column(Uint8Array, 'valueText'),
    },
    // Only an exact profile has the rest.
    // An instruction has a cost for each event; `taken` is -1 if it is no branch.
    instructions: {
      thread: integers('instructionThread'),
      frame: integers('instructionFrame'),
      runs: column(Float64Array, 'instructionRuns'),
      taken: column(Float64Array, 'instructionTaken'),
      costs: column(Float64Array, 'instructionCosts'),
    },
    calls: {
      thread: integers('callThread'),
      site: integers('callSite'),
      callee: integers('callCallee'),
      count: column(Float64Array, 'callCount'),
    },
  };
}

/**
 * @param {Profile} profile
 * @param {number} label
 * @param {number} mark
 */
export function hasMark(profile, label, mark) {
  return (profile.labels.marks[label] & mark) !== 0;
}

/**
 * @param {Profile} profile
 * @param {number} label
 */
export function moduleOf(profile, label) {
  return profile.modules[profile.labels.module[label]];
}

/**
 * @param {Profile} profile
 * @param {number} label
 */
export function moduleName(profile, label) {
  return baseName(moduleOf(profile, label).path);
}

/**
 * The profile's spelling of a module's path from a listing. Where the profile escapes a byte, a listing has the byte
 * or a replacement character.
 * @param {Profile} profile
 * @param {string} path
 */
export function spellModule({ modules }, path) {
  const plain = (/** @type {string} */ text) => text.replace(/\\x\w\w|[^ -~]/g, '');
  const paths = modules.map((module) => module.path);
  return paths.includes(path) ? path : (paths.find((each) => plain(each) === plain(path)) ?? path);
}

/**
 * @param {Profile} profile
 * @param {number} index
 */
export function threadName(profile, index) {
  const { name, tid } = profile.threads[index];
  return index === 0 ? '[unknown]' : `${name || '[unknown]'} (${tid})`;
}

const utf8 = new TextDecoder();

/**
 * The values of a sample, such as "key=7 ret=28"; empty if it has none.
 * @param {Profile} profile
 * @param {number} index
 */
export function valuesOf({ samples, extras: { valuesEnd, valueText } }, index) {
  const extra = samples.extra[index];
  return extra ? utf8.decode(valueText.subarray(valuesEnd[extra - 1], valuesEnd[extra])) : '';
}

/**
 * The frames of a stack as the trace has them, innermost first, with a row for each inlined function.
 * @param {Profile} profile
 * @param {number} stack
 */
export function framesOf({ stacks, frames, locations, modules, strings }, stack) {
  const rows = [];
  for (; stack > 1; stack = stacks.parent[stack]) {
    const frame = stacks.frame[stack];
    const code = { module: modules[frames.module[frame]].path, address: formatAddress(frames.address[frame]) };
    const end = frames.locations[frame + 1];
    if (frames.locations[frame] === end) rows.push({ ...code, name: '', file: '', line: 0, inlined: false });
    for (let i = frames.locations[frame]; i < end; i++) {
      rows.push({
        ...code,
        name: strings[locations.function[i]],
        file: strings[locations.file[i]],
        line: locations.line[i],
        inlined: i + 1 < end,
      });
    }
  }
  return { rows, truncated: stack === 1 };
}
