// Runs `cachepipe restore`, `env` or `save` as the step's inputs describe.

import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

import { findProgram, sha256, temporaryDirectory } from './install.js';
import { authorities, proxySettings } from './network.js';
import { translatePaths } from './paths.js';
import { UsageError, input, inputLines, mask, withoutCommands } from './runner.js';
import { summarise } from './summary.js';

/**
 * @typedef {object} Report One line of `--json`, as far as it is used here.
 * @property {string} command
 * @property {string} [name] Only under `--auto`.
 * @property {string} result
 * @property {string | null} key
 * @property {string | null} matched_key
 * @property {string | null} error
 * @property {number} elapsed_s
 * @property {number} archive_bytes
 * @property {number} content_bytes
 * @property {number} reused_bytes
 */

export const EXIT_USAGE = 2;
export const EXIT_HALF_RESTORED = 4;

const GITHUB_STORE = 'gha://';
// The default of encrypt-key in action.yml. It tells an input that is absent from a secret that was withheld.
const NO_ENCRYPTION = 'none';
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

/** The job's name as the program gives it, after its workflow's file. */
function jobName() {
	const file = /\/\.github\/workflows\/([^@]+)/.exec(process.env.GITHUB_WORKFLOW_REF ?? '')?.[1];

	return [file ?? process.env.GITHUB_WORKFLOW, process.env.GITHUB_JOB].filter(Boolean).join('/');
}

/** A job has the same name in every leg of its matrix, and only the action is told the leg's values. */
function variant() {
	const values = Object.entries(JSON.parse(input('matrix') || 'null') ?? {})
		.map(([name, value]) => `${name}=${typeof value === 'string' ? value : JSON.stringify(value)}`);

	if (input('variant') || values.length === 0)
		return input('variant');
	return [jobName(), ...values.sort()].join(' ');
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

/** Whether the step has the input encrypt-key, even an empty one. */
export function isEncrypted() {
	return 'INPUT_ENCRYPT-KEY' in process.env && input('encrypt-key') !== NO_ENCRYPTION;
}

/** An empty key is passed on too, since that makes the job read-only rather than let it save in the clear. */
function encryptionSetting() {
	return isEncrypted() ? [['CACHEPIPE_ENCRYPT_KEY', input('encrypt-key')]] : [];
}

/** The runner masks a secret by itself, but not a key that the workflow has from elsewhere. */
export function maskKeys() {
	for (const identity of input('encrypt-key').match(/AGE-SECRET-KEY-\S+/gi) ?? [])
		mask(identity);
}

/** @param {string} key */
function environment(key) {
	const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('INPUT_'));
	const chosen = Object.entries({
		ACTION_CACHE_KEY: key,
		CACHEPIPE_STORE: store(),
		CACHEPIPE_INCREMENTAL: input('incremental'),
		CACHEPIPE_REUSE_OUTPUTS: input('reuse-outputs').toLowerCase(),
		CACHEPIPE_CCACHE: input('ccache').toLowerCase(),
		CACHEPIPE_SIGN_KEY: input('sign-key'),
		CACHEPIPE_TRUST: input('trust'),
		...proxySettings(),
	}).filter(([, value]) => value);

	return Object.fromEntries([...inherited, ...chosen, ...encryptionSetting()]);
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
 * Runs the program with the job's certificate authorities, and with the runner deaf to commands in its messages.
 * @param {string[]} words
 * @param {string} key
 */
async function invoke(words, key) {
	const program = await findProgram();
	const bundle = join(temporaryDirectory(), `cachepipe-${randomUUID()}.pem`);

	writeFileSync(bundle, authorities(), { flag: 'wx', mode: 0o600 });
	try {
		return await withoutCommands(() => execute(program, words, { ...environment(key), CURL_CA_BUNDLE: bundle }));
	} finally {
		rmSync(bundle, { force: true });
	}
}

/**
 * The variables that `run --auto` would give its command.
 * @returns {Promise<Record<string, string>>}
 */
export async function commandVariables() {
	const { status, log, output } = await invoke(['env', '--json', '--quiet', ...cacheArguments('')], '');

	if (status !== 0)
		throw new Error(`Failed to set the tools' variables: ${log.at(-1) ?? 'cachepipe env gave no answer'}`);
	return JSON.parse(output);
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
	const { status, signal, log, output } = await invoke(words, key);
	/** @type {Report[]} */
	const reports = output.split('\n').filter(Boolean).map((line) => JSON.parse(line));
	let problem = reports.flatMap((report) => report.error ?? []).join('; ');

	if (!problem && status !== 0)
		problem = signal ? `cachepipe was ended by ${signal}` : (log.at(-1) ?? `cachepipe exited with ${status}`);
	summarise(command, reports, log.filter((line) => STALL_LINE.test(line)));
	return { status, reports, problem };
}
