// A track of activity for each thread. Dragging over them selects a range of time, which every view follows.

import { button, el, prepareCanvas, themeValue, whenSized } from '../dom.js';
import { counted, formatTime } from '../format.js';
import { noNode } from '../model/paths.js';
import { threadName } from '../model/profile.js';
import { firstAtOrAfter } from '../model/selection.js';
import { go, parseRange } from '../state.js';

/**
 * @typedef {import('../context.js').Context} Context
 * @typedef {{ title: string, thread: string, series: import('../model/profile.js').Series[], size: number }} Track
 */

const trackHeight = 24;
const trackLimit = 200;
const narrowestBar = 3;
const dragThreshold = 3;

/** The tracks stay where they were scrolled to when the page is redrawn. */
let scrollTop = 0;

/**
 * The busiest threads, after one track for all of them if there are several.
 * @param {Context} context
 */
function findTracks({ profile, analysis, state }) {
  /** @type {Map<number, Track>} */
  const byThread = new Map();
  const all = profile.series.filter(
    ({ event, thread }) =>
      event === analysis.selection.event && (!state.process || String(profile.threads[thread].pid) === state.process),
  );
  for (const series of all) {
    const { thread } = series;
    const track = byThread.get(thread) ?? {
      title: threadName(profile, thread),
      thread: String(thread),
      series: [],
      size: 0,
    };
    track.series.push(series);
    track.size += series.end - series.begin;
    byThread.set(thread, track);
  }
  const tracks = [...byThread.values()].sort((a, b) => b.size - a.size);
  if (tracks.length < 2) return tracks;
  const title = counted(tracks.length, 'thread') + (tracks.length > trackLimit ? `, busiest ${trackLimit} below` : '');
  return [{ title, thread: '', series: all, size: 0 }, ...tracks.slice(0, trackLimit)];
}

/**
 * The weight of a series in each of `count` stretches of time: what the filters keep, and what they drop.
 * @param {Context} context
 * @param {import('../model/profile.js').Series} series
 * @param {[number, number]} span
 * @param {number} count
 */
function histogram({ profile, analysis }, { begin, end }, [from, to], count) {
  const { time, weight, place } = profile.samples;
  const { ofPlace, dropsPlaces } = analysis.paths;
  const [kept, dropped] = [new Float64Array(count), new Float64Array(count)];
  const barsPerTime = count / (to - from);
  const last = firstAtOrAfter(time, begin, end, to);
  for (let i = firstAtOrAfter(time, begin, end, from); i < last; i++) {
    const bar = Math.min(count - 1, Math.floor((time[i] - from) * barsPerTime));
    (dropsPlaces && ofPlace[place[i]] === noNode ? dropped : kept)[bar] += weight[i];
  }
  return [kept, dropped];
}

/**
 * For each track, three layers: running, blocked, and dropped by the filters.
 * @param {Context} context
 * @param {Track[]} tracks the first has every series
 * @param {[number, number]} span
 * @param {number} count
 */
function histograms(context, tracks, span, count) {
  const all = tracks.map(() => [0, 1, 2].map(() => new Float64Array(count)));
  const rowOfThread = new Map(tracks.map(({ thread }, row) => [thread, row]));
  for (const series of tracks[0].series) {
    const [kept, dropped] = histogram(context, series, span, count);
    for (const row of new Set([0, rowOfThread.get(String(series.thread)) ?? 0])) {
      for (let bar = 0; bar < count; bar++) {
        all[row][series.blocked ? 1 : 0][bar] += kept[bar];
        all[row][2][bar] += dropped[bar];
      }
    }
  }
  return all;
}

/** @type {{ key: string, source: unknown, histograms: Float64Array[][] } | undefined} */
let latest;

/**
 * @param {Context} context
 * @param {HTMLCanvasElement} canvas
 * @param {Track[]} tracks
 * @param {[number, number]} span
 * @param {number} width
 */
function drawTracks(context, canvas, tracks, span, width) {
  const { event, paths, selection } = context.analysis;
  // Bars that are a whole number of periods wide show no beat against the sampling clock.
  const finest = Math.max(1, Math.floor(width / narrowestBar));
  const period = event.isTime && event.period > 0 ? event.period : 1;
  const barTime = Math.ceil((span[1] - span[0]) / finest / period) * period;
  const count = Math.ceil((span[1] - span[0]) / barTime);
  const key = JSON.stringify([selection.event, context.state.process, span, count]);
  const source = paths.dropsPlaces ? paths : context.profile;
  if (latest?.key !== key || latest.source !== source) {
    latest = { key, source, histograms: histograms(context, tracks, [span[0], span[0] + count * barTime], count) };
  }
  const peaks = latest.histograms.map(([a, b, c]) =>
    a.reduce((peak, value, i) => Math.max(peak, value + b[i] + c[i]), 0),
  );
  const threadPeak = Math.max(...peaks.filter((_, i) => tracks[i].thread));
  const colours = ['--running', '--blocked', '--dropped'].map(themeValue);
  const pen = prepareCanvas(canvas, width, tracks.length * trackHeight);
  const edge = (/** @type {number} */ bar) => Math.round((bar * barTime * width) / (span[1] - span[0]));
  latest.histograms.forEach((layers, row) => {
    const scale = (trackHeight - 4) / (tracks[row].thread ? threadPeak : peaks[row]);
    const tops = new Float64Array(count).fill((row + 1) * trackHeight - 1);
    pen.globalAlpha = !context.state.thread || context.state.thread === tracks[row].thread ? 1 : 0.3;
    layers.forEach((layer, kind) => {
      pen.fillStyle = colours[kind];
      layer.forEach((value, bar) => {
        if (value === 0) return;
        const height = Math.max(1, value * scale);
        tops[bar] -= height;
        pen.fillRect(edge(bar), tops[bar], edge(bar + 1) - edge(bar), height);
      });
    });
  });
}

/** @param {[number, number]} span */
function ticks([from, to]) {
  const rough = Math.max(1, (to - from) / 10);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const marks = [];
  for (let time = Math.ceil(from / step) * step; time < to - step / 2; time += step) {
    const unit = 1000 ** Math.min(3, Math.floor(Math.log10(time || 1) / 3));
    const mark = el('span', {}, time === 0 ? '0' : formatTime(time, Math.max(0, Math.ceil(Math.log10(unit / step)))));
    mark.style.left = `${(100 * (time - from)) / (to - from)}%`;
    marks.push(mark);
  }
  return marks;
}

/**
 * @param {HTMLElement} area
 * @param {[number, number]} span
 * @param {[number, number] | undefined} range
 */
function selectByDragging(area, [from, to], range) {
  const band = area.appendChild(el('div', 'band'));
  const show = (/** @type {[number, number] | undefined} */ times) => {
    band.hidden = !times;
    if (!times) return;
    band.style.left = `${(100 * (times[0] - from)) / (to - from)}%`;
    band.style.width = `${(100 * (times[1] - times[0])) / (to - from)}%`;
  };
  const timeAt = (/** @type {number} */ x) => {
    const box = area.getBoundingClientRect();
    return Math.round(from + (to - from) * Math.min(1, Math.max(0, (x - box.left) / box.width)));
  };
  /** @type {number | undefined} */
  let start;
  /** @type {(x: number) => [number, number] | undefined} */
  const rangeTo = (x) =>
    start === undefined || Math.abs(x - start) < dragThreshold
      ? undefined
      : [timeAt(Math.min(start, x)), timeAt(Math.max(start, x))];
  area.addEventListener('pointerdown', (event) => {
    if (event.button !== 0) return;
    start = event.x;
    area.setPointerCapture(event.pointerId);
  });
  area.addEventListener('pointermove', (event) => start !== undefined && show(rangeTo(event.x)));
  area.addEventListener(
    'pointerup',
    (event) => start !== undefined && go({ range: rangeTo(event.x)?.join('-') ?? '' }),
  );
  show(range);
}

/** @param {Context} context */
export function timeline(context) {
  const { state, profile, analysis } = context;
  const tracks = profile.isExact ? [] : findTracks(context);
  if (tracks.length === 0) return [];
  const span = parseRange(state.span) ?? [0, profile.duration];
  const { range } = analysis.selection;

  const canvas = el('canvas', { role: 'img', 'aria-label': 'Timeline' });
  const area = el('div', 'track-area', canvas);
  const titles = el(
    'div',
    'track-titles',
    tracks.map(({ title, thread }) =>
      button(title, () => go({ thread: thread === state.thread ? '' : thread }), {
        title,
        'aria-pressed': !!thread && thread === state.thread,
      }),
    ),
  );
  const scroller = el('div', 'tracks', titles, area);
  area.style.height = `${tracks.length * trackHeight}px`;
  scroller.addEventListener('scroll', () => (scrollTop = scroller.scrollTop));
  selectByDragging(area, span, range);
  whenSized(area, () => {
    drawTracks(context, canvas, tracks, span, area.clientWidth);
    scroller.scrollTop = scrollTop;
  });

  const zoom =
    range && state.span !== state.range
      ? button('Zoom to the range', () => go({ span: state.range }), { class: 'link' })
      : state.span
        ? button('Show all the time', () => go({ span: '' }), { class: 'link' })
        : 'Drag to select a range';
  return [el('div', 'axis', el('div', 'faint', zoom), el('div', 'ticks', ticks(span))), scroller];
}
