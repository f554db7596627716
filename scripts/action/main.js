// The restore. As with actions/cache, a store that fails is a warning and a miss, and a mistake in the inputs fails.

import { delimiter } from 'node:path';

import {
	EXIT_HALF_RESTORED, EXIT_USAGE, commandVariables, isAutomatic, lacksService, maskKeys, runProgram,
} from './lib/program.js';
import {
	UsageError, exportVariable, failStep, input, inputIsTrue, inputLines, prependPath, setOutput, setState, warn,
} from './lib/runner.js';

/** @typedef {import('./lib/program.js').Report} Report */

// No project's file may set these for later steps: they steer the runner or the action, or hold its keys.
const RESERVED = /^(GITHUB_|RUNNER_|ACTIONS_|INPUT_|STATE_|NODE_OPTIONS$|CACHEPIPE_(ENCRYPT|SIGN)_KEY$)/i;

/** @param {Report} report */
function isFound(report) {
	return report.result === 'hit' || report.result === 'fallback';
}

/** @param {string} key */
function options(key) {
	const words = inputIsTrue('lookup-only') ? ['--lookup-only'] : [];

	// Only the program knows which caches the project has, so it sets the outputs itself.
	if (isAutomatic())
		return process.env.GITHUB_OUTPUT ? [...words, `--outputs=${process.env.GITHUB_OUTPUT}`] : words;

	// actions/cache tries the key itself as a prefix too.
	const prefixes = [key, ...inputLines('restore-keys')];

	return [...words, ...prefixes.map((prefix) => `--fallback=${prefix.replace(/[{}]/g, '$&$&')}`)];
}

/**
 * @param {string} key
 * @returns {Promise<Report[]>}
 */
async function restore(key) {
	try {
		const { status, reports, problem } = await runProgram('restore', key, options(key));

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
 * The runner builds each step's PATH itself, so it is told only of the directories that go in front.
 * @param {string} path
 */
function extendPath(path) {
	const present = `${delimiter}${process.env.PATH}`;
	const added = path.endsWith(present) ? path.slice(0, -present.length).split(delimiter) : path.split(delimiter, 1);

	for (const directory of added.reverse())
		prependPath(directory);
}

/** The later steps do the work of `run --auto`'s command, so they get its variables. */
async function passVariablesOn() {
	for (const [name, value] of Object.entries(await commandVariables())) {
		if (name === 'PATH')
			extendPath(value);
		else if (/^[A-Za-z_]\w*$/.test(name) && !RESERVED.test(name))
			exportVariable(name, value);
		else
			warn(`The variable ${name} is not passed to later steps.`);
	}
}

async function main() {
	const key = input('key');

	maskKeys();
	if (!isAutomatic() && (inputIsTrue('reuse-outputs') || inputIsTrue('ccache')))
		warn('reuse-outputs and ccache have no effect on a step that has a key or a path.');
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

	if (isAutomatic() && reports.length > 0 && !inputIsTrue('lookup-only'))
		await passVariablesOn().catch(warn);
	if (key && found.length > 0) {
		const exact = String(found[0].result === 'hit');

		setOutput('cache-hit', exact);
		setOutput('cache-matched-key', found[0].matched_key ?? '');
		setState('exact', exact);
	}
	if (inputIsTrue('fail-on-cache-miss') && (found.length === 0 || found.length < reports.length))
		failStep(`No cache was found${key && ` for the key ${key}`}, and fail-on-cache-miss is set.`);
}

await main().catch(failStep);
