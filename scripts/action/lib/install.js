// Finds cachepipe on PATH, or fetches the static program that was released with this action.

import { createHash, randomUUID } from 'node:crypto';
import { accessSync, constants, existsSync, mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, isAbsolute, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

import { get } from './network.js';
import { input, inputLines } from './runner.js';

/** @type {Record<string, string | undefined>} */
const ASSETS = { 'linux x64': 'cachepipe-linux-x86_64', 'linux arm64': 'cachepipe-linux-aarch64' };
const ATTEMPTS = 3;
const ATTEMPT_MILLISECONDS = 60_000;

/** @param {string} file */
function isProgram(file) {
	try {
		accessSync(file, constants.X_OK);
		return statSync(file).isFile();
	} catch {
		return false;
	}
}

/** @param {string | Buffer} data */
export function sha256(data) {
	return createHash('sha256').update(data).digest('hex');
}

export function temporaryDirectory() {
	return process.env.RUNNER_TEMP || tmpdir();
}

function releaseUrl() {
	const { version } = JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8'));
	const server = process.env.GITHUB_SERVER_URL || 'https://github.com';
	// The first is empty for an action that is used by its path, in its own repository.
	const repository = process.env.GITHUB_ACTION_REPOSITORY || process.env.GITHUB_REPOSITORY;

	return `${server}/${repository}/releases/download/v${version}`;
}

/**
 * @param {string} release
 * @param {string} name
 */
async function download(release, name) {
	const url = new URL(`${release}/${name}`);

	for (let attempt = 1; ; attempt++) {
		let cause;
		let mayPass = true;

		try {
			const { status, body } = await get(url, AbortSignal.timeout(ATTEMPT_MILLISECONDS));

			if (status === 200)
				return body;
			cause = `HTTP ${status}`;
			mayPass = status >= 500 || status === 429;
		} catch (error) {
			cause = (error instanceof Error && error.message) || 'no answer';
		}
		if (!mayPass || attempt === ATTEMPTS)
			throw new Error(`cannot download ${url.origin}${url.pathname}: ${cause}`);
		await sleep(500 * attempt);
	}
}

/**
 * @param {string} release
 * @param {string} asset
 */
async function publishedDigests(release, asset) {
	const lines = (await download(release, 'SHA256SUMS')).toString().split('\n');

	return lines.map((line) => line.trim().split(/ [ *]/)).filter(([, name]) => name === asset).map(([digest]) => digest);
}

/** Returns the program's path. Later steps of the job find what this one has downloaded. */
export async function findProgram() {
	const directories = (process.env.PATH ?? '').split(delimiter).filter((directory) => isAbsolute(directory));
	const installed = directories.map((directory) => join(directory, 'cachepipe')).find(isProgram);
	const asset = ASSETS[`${process.platform} ${process.arch}`];

	if (installed)
		return installed;
	if (!asset)
		throw new Error(`there is no cachepipe for ${process.platform} on ${process.arch}; use actions/cache there (see cachepipe-action(7))`);

	const release = input('download-url').replace(/\/+$/, '') || releaseUrl();
	const pinned = inputLines('sha256').map((line) => line.split(/\s/)[0].toLowerCase());
	const directory = join(temporaryDirectory(), `cachepipe-${sha256([release, ...pinned].join('\n')).slice(0, 16)}`);
	const program = join(directory, 'cachepipe');

	if (existsSync(program))
		return program;

	const [bytes, digests] = await Promise.all([
		download(release, asset),
		pinned.length > 0 ? pinned : publishedDigests(release, asset),
	]);
	const unfinished = join(directory, randomUUID());

	if (!digests.includes(sha256(bytes)))
		throw new Error(`the download of ${asset} has the wrong SHA-256, ${sha256(bytes)}, and was not run`);
	mkdirSync(directory, { recursive: true });
	writeFileSync(unfinished, bytes, { mode: 0o755 });
	renameSync(unfinished, program);
	return program;
}
