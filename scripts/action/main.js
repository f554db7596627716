// The restore. As with actions/cache, a store that fails is a warning and a miss, and a mistake in the inputs fails.

import { EXIT_HALF_RESTORED, EXIT_USAGE, isAutomatic, lacksService, runProgram } from './lib/program.js';
import { UsageError, failStep, input, inputIsTrue, inputLines, setOutput, setState, warn } from './lib/runner.js';

/** @typedef {import('./lib/program.js').Report} Report */

/** @param {Report} report */
function isFound(report) {
	return report.result === 'hit' || report.result === 'fallback';
}

/**
 * @param {string} key
 * @returns {Promise<Report[]>}
 */
async function restore(key) {
	// actions/cache tries the key itself as a prefix too.
	const prefixes = isAutomatic() ? [] : [key, ...inputLines('restore-keys')];
	const options = prefixes.map((prefix) => `--fallback=${prefix.replace(/[{}]/g, '$&$&')}`);

	if (inputIsTrue('lookup-only'))
		options.push('--lookup-only');
	try {
		const { status, reports, problem } = await runProgram('restore', key, options);

		// No build should go on in a tree that is half restored.
		if (status === EXIT_USAGE || status === EXIT_HALF_RESTORED)
			throw new UsageError(problem);
		if (problem)
			warn(`Failed to restore: ${problem}`);
		return reports;
	} catch (error) {
		if (error instanceof UsageError)
			throw error;
		warn(error);
		return [];
	}
}

/**
 * @param {string} prefix
 * @param {Report} report
 */
function setOutputsOf(prefix, report) {
	if (report.key)
		setOutput(`${prefix}cache-primary-key`, report.key);
	if (isFound(report)) {
		setOutput(`${prefix}cache-hit`, String(report.result === 'hit'));
		setOutput(`${prefix}cache-matched-key`, report.matched_key ?? '');
	}
}

async function main() {
	const key = input('key');

	if (lacksService()) {
		warn('This runner offers no cache service, so nothing is cached. Name a store to use instead.');
		setOutput('cache-hit', 'false');
		return;
	}
	if (key) {
		setState('key', key);
		setOutput('cache-primary-key', key);
	}

	const reports = await restore(key);
	const found = reports.filter(isFound);
	const exact = found.length > 0 && reports.every((report) => report.result === 'hit');

	if (found.length > 0)
		setOutput('cache-hit', String(exact));
	if (key && found.length > 0) {
		setOutput('cache-matched-key', exact ? key : (found[0].matched_key ?? ''));
		setState('exact', String(exact));
	}
	for (const report of reports.filter(({ name }) => name))
		setOutputsOf(`${report.name}-`, report);
	if (inputIsTrue('fail-on-cache-miss') && (found.length === 0 || found.length < reports.length))
		failStep(`No cache was found${key && ` for the key ${key}`}, and fail-on-cache-miss is set.`);
}

await main().catch(failStep);
