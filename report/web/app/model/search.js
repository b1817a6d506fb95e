// What the search box matches.

/**
 * A test for any part of a name, in any letter case. Text between slashes is a regular expression.
 * @param {string} search
 * @returns {(name: string) => boolean}
 */
export function matcher(search) {
  if (/^\/.+\/$/.test(search)) {
    try {
      const expression = new RegExp(search.slice(1, -1), 'i');
      return (name) => expression.test(name);
    } catch {
      // It is half typed, or is a path: either way, plain text.
    }
  }
  const part = search.toLowerCase();
  return (name) => name.toLowerCase().includes(part);
}

/**
 * A test for the line that a search such as "prog.c:16" names, if it has that form.
 * @param {string} search
 * @returns {((file: string, line: number) => boolean) | undefined}
 */
export function lineMatcher(search) {
  const [, name, number] = /^(.*[^:]):(\d+)$/.exec(search.trim().toLowerCase()) ?? [];
  if (!name) return undefined;
  return (file, line) => line === Number(number) && `/${file}`.toLowerCase().endsWith(`/${name.replace(/^\//, '')}`);
}

/**
 * Marks the locations that are at the line which a search names.
 * @param {import('./profile.js').Profile} profile
 * @param {string} search
 */
export function locationsAtLine({ locations, strings }, search) {
  const matches = lineMatcher(search);
  return matches && Uint8Array.from(locations.line, (line, i) => Number(matches(strings[locations.file[i]], line)));
}

/**
 * A test for a function's name, which also passes the functions that ran the line which the search names.
 * @param {import('./profile.js').Profile} profile
 * @param {string} search
 * @returns {(name: string) => boolean}
 */
export function functionMatcher(profile, search) {
  const matches = matcher(search);
  const names = new Set();
  locationsAtLine(profile, search)?.forEach(
    (isAt, i) => isAt && names.add(profile.strings[profile.locations.function[i]]),
  );
  return (name) => matches(name) || names.has(name);
}

/**
 * Marks the labels that match, and sums the stacks that have any of them.
 * @param {import('./analysis.js').Analysis} analysis
 * @param {string} search
 * @param {(name: string) => boolean} [matches]
 */
export function searchPaths({ profile, paths, costs }, search, matches = functionMatcher(profile, search)) {
  const labels = Uint8Array.from(profile.names, (name, label) => Number(label > 0 && matches(name)));
  const { parent, label, size } = paths;
  // For each node, the weight of its stacks that have a match, above or below it.
  const isBelowMatch = new Uint8Array(size);
  const own = new Float64Array(size);
  for (let node = 1; node < size; node++) {
    isBelowMatch[node] = isBelowMatch[parent[node]] | labels[label[node]];
    if (isBelowMatch[node]) own[node] = costs.self[node];
  }
  const weights = paths.totals(own);
  return { labels, isBelowMatch, weights, whole: weights[0] };
}
