// The recorder's errors in the words of this page. The recorder itself speaks of the options of `tally record`.

import { Failure } from '../../backend.js';

/** @type {[RegExp, string][]} */
const wordsForOptions = [
  [/ with -p\b/g, ''],
  [/\buse -p (\d+)/g, 'choose process $1'],
  [/\badd -a\b/g, 'choose Whole system as the target'],
  [/'tally record --config ([\w-]+)'/g, 'the config $1'],
  [/'tally record --exact'|--exact\b(=flat)?/g, 'an exact profile'],
  [/ with -e\b/g, ' under Events'],
  [/ with -c\b/g, ' in a config'],
  [/\bsuch as -c /g, 'such as '],
  [/^the request: 'duration'/g, '“Stop after”'],
  [/^the request: '(\w+)'/g, 'the $1'],
  [/^correct it, and send it again/g, 'correct it, and start again'],
];
const otherOption = /(?<![\w-])(--(engine|cpu|buffer-size|max-size|region|counters|stack-\w+)|-[acep])\b/;

/** @param {string} text */
function translated(text) {
  return wordsForOptions.reduce((result, [option, words]) => result.replace(option, words), text);
}

/**
 * A remedy that needs an option which the page does not have says where to find it.
 * @param {string} cause
 * @param {string} remedy
 */
export function recordingFailure(cause, remedy) {
  const advice = translated(remedy);
  return new Failure(
    translated(cause),
    otherOption.test(advice) ? `in a terminal, with 'tally record': ${remedy}` : advice,
  );
}
