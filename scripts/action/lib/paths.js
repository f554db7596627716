// Turns the `path` input of actions/cache into cachepipe's PATHs and excludes.
//
// There every pattern starts at the workspace, and the last one that matches decides. Here excludes are gitignore
// rules, which start anywhere unless they are anchored, and which win over every PATH.

/**
 * The pattern, anchored. `dir/**` is `dir` itself too, and so is simply that.
 * @param {string} pattern
 */
function anchored(pattern) {
	const whole = /^(\/|~(\/|$)|\.\.?(\/|$))/.test(pattern) ? pattern : `./${pattern}`;

	return whole.replace(/(\/\*\*)+\/?$/, '');
}

/**
 * The rules that bring `path` back. Nothing below an excluded directory can be, so such a one is let in again, and
 * then all in it is excluded but the next step towards `path`.
 * @param {string} path
 * @param {string[]} excluded
 */
function exceptionsFor(path, excluded) {
	const steps = path.split('/');
	const rules = [];
	let belowExcluded = false;

	for (let depth = 1; depth < steps.length; depth++) {
		const directory = steps.slice(0, depth).join('/');

		belowExcluded ||= excluded.includes(directory);
		if (belowExcluded)
			rules.push(`!${directory}`, `${directory}/*`);
	}
	return [...rules, `!${path}`];
}

/** @param {string[]} lines */
export function translatePaths(lines) {
	/** @type {string[]} */
	const paths = [];
	/** @type {string[]} */
	const excluded = [];
	/** @type {string[]} */
	const rules = [];

	for (const line of lines.filter((text) => !text.startsWith('#'))) {
		const marks = /^[!\s]*/.exec(line)?.[0] ?? '';
		const negated = marks.replace(/\s/g, '').length % 2 === 1;
		const pattern = anchored(line.slice(marks.length));
		const name = pattern.replace(/(?<=.)\/+$/, '');

		if (!negated) {
			paths.push(name);
			if (excluded.length > 0)
				rules.push(...exceptionsFor(name, excluded).filter((rule) => rule[0] === '!' || !rules.includes(rule)));
		} else if (paths.length > 0) {
			excluded.push(name);
			rules.push(pattern);
		}
	}
	return { paths, rules };
}
