// Shorter forms of a function's name.

const longName = 64;

/**
 * The parameters are the last parentheses, unless a scope follows them.
 * @param {string} name
 */
export function withoutParameters(name) {
  const close = name.lastIndexOf(')');
  if (close < 0 || /[:.]/.test(name.slice(close))) return name;
  for (let i = close, depth = 0; i >= 0; i--) {
    if (name[i] === ')') depth++;
    if (name[i] === '(' && --depth === 0) return name.slice(0, i);
  }
  return name;
}

/**
 * A long name loses its template arguments, which would push the function's own name out of view.
 * @param {string} name
 */
export function shortName(name) {
  if (name.length <= longName) return name;
  const innermost = /(?<=\w)(?<!\boperator)<[^<>]*>/g;
  // Names have no line breaks, so one can stand for a list that is already folded.
  for (let before = ''; before !== name;) [before, name] = [name, name.replace(innermost, '\n')];
  return name.replaceAll('\n', '<…>');
}

/**
 * The fullest form that has at most `room` letters. The parameters go first, then the scope, and then the end.
 * @param {string} name
 * @param {number} room
 */
export function fittedName(name, room) {
  if (name.length <= room) return name;
  const scoped = (withoutParameters(shortName(name)) || name).replace(/\boperator$/, 'operator()');
  if (scoped.length <= room) return scoped;
  // Every lambda is an operator(), so it is known by the scope before that.
  const own =
    /\{[^{}]*\}(?=::operator\(\)(<.*>)?$)/.exec(scoped)?.[0] ?? scoped.replace(/^.*(::|\)\.|\/)(?=[\w~])/, '');
  return own.length <= room ? own : `${own.slice(0, room - 1)}…`;
}
