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
 * Marks the labels that match, and sums the stacks that have any of them.
 * @param {import('./analysis.js').Analysis} analysis
 * @param {string} search
 */
export function searchPaths({ profile, paths, costs }, search) {
  const matches = matcher(search);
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
