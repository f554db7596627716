// Runs `cachepipe restore` or `cachepipe save` as the step's inputs describe.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';

import { findProgram, sha256 } from './install.js';
import { translatePaths } from './paths.js';
import { UsageError, input, inputLines, withoutCommands } from './runner.js';
import { summarise } from './summary.js';

/**
 * @typedef {object} Report One line of `--json`, as far as it is used here.
 * @property {string} command
 * @property {string} result
 * @property {string | null} key
 * @property {string | null} matched_key
 * @property {string | null} error
 * @property {number} archive_bytes
 * @property {number} content_bytes
 * @property {number} reused_bytes
 */

export const EXIT_USAGE = 2;
export const EXIT_HALF_RESTORED = 4;

const GITHUB_STORE = 'gha://';
const STALL_LINE = /(Downloaded and unpacked|Packed and uploaded) .* - blocked on /;

/** Whether the program is to work out the caches by itself. */
export function isAutomatic() {
	return !input('key') && !input('path') && !input('restore-keys');
}

function chosenStore() {
	return input('store') || process.env.CACHEPIPE_STORE?.trim() || GITHUB_STORE;
}

export function lacksService() {
	return chosenStore().startsWith(GITHUB_STORE) && !process.env.ACTIONS_CACHE_URL && !process.env.ACTIONS_RESULTS_URL;
}

/** In GitHub's cache, steps with one key and different paths have a cache each. */
function store() {
	const name = chosenStore();

	if (isAutomatic() || !name.startsWith(GITHUB_STORE))
		return name;
	return name.replace(/(?<!\/)$/, '/') + sha256(inputLines('path').join('\n')).slice(0, 16);
}

/** A job has the same name in every leg of its matrix. */
function variant() {
	const values = Object.entries(JSON.parse(input('matrix') || 'null') ?? {})
		.map(([name, value]) => `${name}=${typeof value === 'string' ? value : JSON.stringify(value)}`);

	if (input('variant') || values.length === 0)
		return input('variant');
	return [process.env.GITHUB_JOB, ...values.sort()].join(' ');
}

/** The arguments that say which caches are meant. From a variable, no key is read as a template, a URL or a pipe. */
function cacheArguments(/** @type {string} */ key) {
	if (isAutomatic())
		return variant() ? ['--auto', `--variant=${variant()}`] : ['--auto'];

	const { paths, rules } = translatePaths(inputLines('path'));

	if (!key || paths.length === 0)
		throw new UsageError(`Input required and not supplied: ${key ? 'path' : 'key'}`);
	return ['--no-follow', ...rules.map((rule) => `--exclude=${rule}`), '{env:ACTION_CACHE_KEY}', ...paths];
}

/** @param {string} key */
function environment(key) {
	const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('INPUT_'));
	const chosen = Object.entries({
		ACTION_CACHE_KEY: key,
		CACHEPIPE_STORE: store(),
		CACHEPIPE_INCREMENTAL: input('incremental'),
		CACHEPIPE_SIGN_KEY: input('sign-key'),
		CACHEPIPE_TRUST: input('trust'),
	}).filter(([, value]) => value);

	return Object.fromEntries([...inherited, ...chosen]);
}

/**
 * Copies the program's messages to the log, and returns them with its status and standard output.
 * @param {string} program
 * @param {string[]} words
 * @param {NodeJS.ProcessEnv} env
 */
async function execute(program, words, env) {
	const child = spawn(program, words, { env, cwd: process.env.GITHUB_WORKSPACE, stdio: ['ignore', 'pipe', 'pipe'] });
	/** @type {string[]} */
	const log = [];
	let output = '';

	// The runner cancels a step by a signal to this process alone, and the program has cleaning up to do.
	for (const signal of /** @type {const} */ (['SIGINT', 'SIGTERM']))
		process.on(signal, () => child.kill(signal));
	child.stdout.setEncoding('utf8').on('data', (text) => (output += text));
	createInterface({ input: child.stderr }).on('line', (line) => {
		log.push(line);
		console.log(line);
	});

	const [status, signal] = await once(child, 'close');

	return { status, signal, log, output };
}

/**
 * Returns the exit status, a report for each cache, and what went wrong, if anything did.
 * @param {'restore' | 'save'} command
 * @param {string} key
 * @param {string[]} options
 */
export async function runProgram(command, key, options) {
	const sources = inputLines('sources').map((directory) => `--sources=${directory}`);
	const words = [command, '--json', ...options, ...sources, ...cacheArguments(key)];
	const program = await findProgram();
	const { status, signal, log, output } = await withoutCommands(() => execute(program, words, environment(key)));
	/** @type {Report[]} */
	const reports = output.split('\n').filter(Boolean).map((line) => JSON.parse(line));
	let problem = reports.flatMap((report) => report.error ?? []).join('; ');

	if (!problem && status !== 0)
		problem = signal ? `cachepipe was ended by ${signal}` : (log.at(-1) ?? `cachepipe exited with ${status}`);
	summarise(reports, log.filter((line) => STALL_LINE.test(line)));
	return { status, reports, problem };
}
